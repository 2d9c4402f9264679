"""How every command delivers its result, and the options that choose it."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import wraps
from inspect import Parameter, signature
from typing import Annotated, Any

import typer

from nuodds.errors import InputError
from nuodds.files import refuse_to_overwrite, written_whole
from nuodds.output import gallery
from nuodds.progress import Progress
from nuodds.results import Result

_QUIET_SECONDS = 1.5
_SUFFIXES = {"plot": gallery.FIGURE_SUFFIXES, "latex": (".tex",), "csv": (".csv",), "bibtex": (".bib",)}
_OVERWRITE = Parameter(
    "overwrite",
    Parameter.KEYWORD_ONLY,
    default=False,
    annotation=Annotated[bool, typer.Option("--overwrite", help="Replace files that exist.")],
)


def _file(text: str) -> Any:
    return typer.Option(metavar="FILE", help=text)


def deliver(
    result: Result,
    json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
    plot: Annotated[str | None, _file("Draw a figure: .pdf, .png or .svg.")] = None,
    figure: Annotated[str | None, typer.Option(metavar="NAME", help="Which figure --plot draws.")] = None,
    latex: Annotated[str | None, _file("Write the tables as LaTeX: .tex.")] = None,
    csv: Annotated[str | None, _file("Write the tables in full precision: .csv.")] = None,
    bibtex: Annotated[str | None, _file("Write BibTeX for the inputs and methods used: .bib.")] = None,
) -> None:
    # The result goes first, so that a file that cannot be written costs no computation.
    print(result.to_json() if json else result, flush=True)
    for form, path in {"latex": latex, "csv": csv, "bibtex": bibtex}.items():
        if path is not None:
            from nuodds.output import exports

            with written_whole(path) as scratch:
                scratch.write_text(getattr(exports, f"to_{form}")(result), encoding="utf-8", newline="")
    if plot is not None:
        from nuodds.output import figures

        figures.save(figures.draw(result, figure), plot)


def delivered(compute: Callable[..., Result]) -> Callable[..., None]:
    """Turn a function that returns a result into a command, with `deliver`'s options added to its own."""
    kind = compute.__module__.rpartition(".")[2].replace("_", "-")
    own = signature(compute).parameters
    shared = {p.name: p.replace(kind=p.KEYWORD_ONLY) for p in [*signature(deliver).parameters.values()][1:]}
    if names := gallery.figure_names(kind):
        listed = typer.Option(metavar="NAME", help=f"Which one: {', '.join(names)}. [default: {names[0]}]")
        shared["figure"] = shared["figure"].replace(annotation=Annotated[str | None, listed])

    @wraps(compute)
    def command(**options: Any) -> None:
        delivery = {name: options.pop(name) for name in shared}
        overwrite = options["overwrite"] if "overwrite" in own else options.pop("overwrite")
        if delivery["plot"] is not None:
            if switch := gallery.SWITCHES.get(gallery.figure_name(kind, delivery["figure"])):
                options[switch] = True
        elif delivery["figure"] is not None:
            raise InputError("--figure chooses what --plot draws. Add --plot FILE.")
        for option, suffixes in _SUFFIXES.items():
            if (path := delivery[option]) is not None:
                gallery.check_file_name(path, f"--{option}", suffixes)
                refuse_to_overwrite(path, overwrite=bool(overwrite))
        deliver(compute(**options), **delivery)

    parameters = [*own.values(), *shared.values(), *([] if "overwrite" in own else [_OVERWRITE])]
    command.__signature__ = signature(compute).replace(parameters=parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command


@contextmanager
def progress_display() -> Iterator[Progress]:
    """Progress on standard error once the work has taken a while: a bar in a terminal, lines in a log."""
    next_line = time.monotonic() + _QUIET_SECONDS
    bar: Any = None

    with ExitStack() as stack:

        def report(stage: str, done: int, total: int) -> None:
            nonlocal bar, next_line
            if time.monotonic() < next_line:
                return
            if not sys.stderr.isatty():
                print(f"{stage}: {done}/{total}", file=sys.stderr, flush=True)
                next_line = time.monotonic() + _QUIET_SECONDS
                return
            if bar is None:
                from rich.console import Console
                from rich.progress import Progress as Bar

                bar = stack.enter_context(Bar(console=Console(stderr=True), transient=True))
                bar.add_task("")
            bar.update(bar.task_ids[0], description=stage.replace("[", r"\["), completed=done, total=total)

        yield report
