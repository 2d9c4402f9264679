"""How every command delivers its result, and the options that choose it."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import wraps
from inspect import Parameter, signature
from typing import Annotated, Any

import typer

from nuodds.progress import Progress
from nuodds.results import Result

_QUIET_SECONDS = 1.5


def deliver(
    result: Result,
    json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    print(result.to_json() if json else result)


def delivered(compute: Callable[..., Result]) -> Callable[..., None]:
    """Turn a function that returns a result into a command, with `deliver`'s options added to its own."""
    shared = [p.replace(kind=Parameter.KEYWORD_ONLY) for p in signature(deliver).parameters.values()][1:]

    @wraps(compute)
    def command(**options: Any) -> None:
        delivery = {parameter.name: options.pop(parameter.name) for parameter in shared}
        deliver(compute(**options), **delivery)

    parameters = [*signature(compute).parameters.values(), *shared]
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
