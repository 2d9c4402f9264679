from typing import Annotated

from typer import Argument, Option

from nuodds.cli.options import Overwrite, Seed, Workers
from nuodds.cli.show import delivered
from nuodds.papers.reproduce import ANALYSES, reproduce
from nuodds.progress import Progress
from nuodds.results import Result


@delivered()
def command(
    progress: Progress,
    paper: Annotated[
        str | None, Argument(metavar="[PAPER]", help=f"One of {', '.join(ANALYSES)}. [default: all]")
    ] = None,
    figures: Annotated[str | None, Option(metavar="FOLDER", help="Draw the papers' figures there.")] = None,
    figure_format: Annotated[str, Option(metavar="FORMAT", help="Their format: pdf, png or svg.")] = "pdf",
    overwrite: Overwrite = False,
    workers: Workers = None,
    seed: Seed = 0,
) -> Result:
    """Recompute four published analyses, row by row, and repeat them on today's data."""
    return reproduce(
        paper,
        figures=figures,
        figure_format=figure_format,
        overwrite=overwrite,
        workers=workers,
        seed=seed,
        progress=progress,
    )
