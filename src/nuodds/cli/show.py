"""How every command delivers its result, and the options that choose it."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from inspect import Parameter, Signature, signature
from typing import Annotated, Any

import typer

from nuodds.cli.options import Overwrite
from nuodds.errors import InputError, flag
from nuodds.files import refuse_to_overwrite, written_whole
from nuodds.output import gallery
from nuodds.progress import Progress
from nuodds.results import Result

_QUIET_SECONDS = 1.5
_SUFFIXES = {"plot": gallery.FIGURE_SUFFIXES, "latex": (".tex",), "csv": (".csv",), "bibtex": (".bib",)}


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


def delivered(*groups: Callable[..., None]) -> Callable[[Callable[..., Result]], Callable[..., None]]:
    """Turn a function that returns a result into a command.

    The command takes the function's own options, those of the `groups` in place of its `**options`, and those of
    `deliver`. A function that has the parameter `progress` is handed the display.
    """
    return partial(_command, groups)


def _command(groups: tuple[Callable[..., None], ...], compute: Callable[..., Result]) -> Callable[..., None]:
    kind = compute.__module__.rpartition(".")[2].replace("_", "-")
    own, shared = _parameters(compute, *groups), _parameters(deliver)
    del shared["result"]
    shared["overwrite"] = Parameter("overwrite", Parameter.KEYWORD_ONLY, default=False, annotation=Overwrite)
    shows_progress = own.pop("progress", None) is not None
    if names := gallery.figure_names(kind):
        listed = typer.Option(metavar="NAME", help=f"Which one: {', '.join(names)}. [default: {names[0]}]")
        shared["figure"] = shared["figure"].replace(annotation=Annotated[str | None, listed])

    def command(**options: Any) -> None:
        delivery = {name: options[name] for name in shared if name != "overwrite"}
        arguments = {name: options[name] for name in own}
        if delivery["plot"] is not None:
            if switch := gallery.SWITCHES.get(gallery.figure_name(kind, delivery["figure"])):
                arguments[switch] = True
        elif delivery["figure"] is not None:
            raise InputError("--figure chooses what --plot draws. Add --plot FILE.")
        for option, suffixes in _SUFFIXES.items():
            if (path := delivery[option]) is not None:
                gallery.check_file_name(path, flag(option), suffixes)
                refuse_to_overwrite(path, overwrite=options["overwrite"])
        with progress_display() as progress:
            result = compute(**arguments, **{"progress": progress} if shows_progress else {})
        deliver(result, **delivery)

    parameters = own | shared
    command.__doc__ = compute.__doc__
    command.__signature__ = Signature(list(parameters.values()))  # type: ignore[attr-defined]
    command.__annotations__ = {name: parameter.annotation for name, parameter in parameters.items()}
    return command


def _parameters(*functions: Callable[..., Any]) -> dict[str, Parameter]:
    return {
        name: parameter.replace(kind=Parameter.KEYWORD_ONLY)
        for function in functions
        for name, parameter in signature(function).parameters.items()
        if parameter.kind != Parameter.VAR_KEYWORD
    }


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
