"""The four papers recomputed, and their analyses repeated on today's data."""

from collections.abc import Iterator
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from nuodds.errors import InputError, UntrustedError, unknown_name
from nuodds.files import PathLike, refuse_to_overwrite
from nuodds.output.gallery import FIGURE_SUFFIXES, check_file_name
from nuodds.papers import di_valentino_2022, gerbino_2016, jimenez_2022, jimenez_2026, today
from nuodds.papers.result import Paper, ReproduceResult
from nuodds.papers.runner import Runner
from nuodds.progress import Progress, silent
from nuodds.results import Provenance

ANALYSES: dict[str, Any] = {
    "gerbino-2016": gerbino_2016,
    "jimenez-2022": jimenez_2022,
    "jimenez-2026": jimenez_2026,
    "di-valentino-2022": di_valentino_2022,
    "today": today,
}
_USUAL_STEPS = dict(zip(ANALYSES, (20, 15, 15, 25, 35), strict=True))
"""For the progress bar: the checks that run depend on which rows differ."""


def reproduce(
    paper: str | None = None,
    *,
    figures: PathLike | None = None,
    figure_format: str = "pdf",
    overwrite: bool = False,
    workers: int | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> ReproduceResult:
    """Each published number of `paper` beside ours, with the cause of any difference.

    `paper` is `gerbino-2016`, `jimenez-2022`, `jimenez-2026`, `di-valentino-2022` or `today`, which repeats the
    four analyses on DESI DR2 and NuFIT 6.1; the default is all five. `figures` is a folder for their figures.
    """
    names = list(ANALYSES) if paper is None else [paper.strip().lower()]
    if names[0] not in ANALYSES:
        raise unknown_name("paper", str(paper), ANALYSES)
    if workers is not None and workers < 1:
        raise InputError(f"--workers must be 1 or more, not {workers}.")
    papers, current, written, undrawn = {}, None, [], []

    steps, expected = count(), sum(_USUAL_STEPS[name] for name in names)

    def announce(step: str) -> None:
        done = next(steps)
        progress(f"{name}, {step}", done, max(expected, done + 1))

    with TemporaryDirectory(prefix="nuodds-") as checkpoint:
        run = Runner(seed, checkpoint, workers, announce)
        files = {name: dict(_files(name, run, figures, figure_format, overwrite)) for name in names}
        expected += sum(map(len, files.values()))
        for name in names:
            module = ANALYSES[name]
            if module is today:
                current = today.analyse(run)
                run.references += [other.REFERENCE for other in ANALYSES.values() if other is not today]
            else:
                run.references.append(module.REFERENCE)
                papers[name] = Paper(title=module.TITLE, setup=module.SETUP, rows=tuple(module.rows(run)))
            for path, figure in files[name].items():
                from nuodds.output import figures as draw

                announce(path.stem.removeprefix(f"{name}-"))
                try:
                    draw.save(figure(draw), path)
                    written.append(str(path))
                except UntrustedError:
                    undrawn.append(path.name)

    provenance = Provenance(
        command="reproduce",
        options={"seed": seed} | ({} if paper is None else {"paper": names[0]}),
        references=tuple(dict.fromkeys(run.references)),
        versions=run.versions,
    )
    return ReproduceResult(
        provenance=provenance,
        papers=papers,
        today=current,
        figures=tuple(written),
        figures_refused=tuple(undrawn),
    )


def _files(
    name: str, run: Runner, folder: PathLike | None, form: str, overwrite: bool
) -> Iterator[tuple[Path, Any]]:
    """Each figure with its file, checked before anything is computed."""
    if (suffix := f".{form.lower().lstrip('.')}") not in FIGURE_SUFFIXES:
        raise unknown_name("figure format", form, [known[1:] for known in FIGURE_SUFFIXES])
    if folder is None:
        return
    for number, figure in ANALYSES[name].figures(run).items():
        path = Path(folder) / f"{name}-figure-{number}{suffix}"
        check_file_name(path, "--figures", FIGURE_SUFFIXES)
        refuse_to_overwrite(path, overwrite=overwrite)
        yield path, figure
