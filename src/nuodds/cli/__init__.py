"""The `nuodds` command. Each subcommand is the function `command` in the module named after it."""

import atexit
import gc
import sys
from importlib import import_module

import typer

from nuodds.cosmology.parallel import mpi_root
from nuodds.errors import NuoddsError, unknown_name
from nuodds.version import __version__

COMMANDS = (
    "odds",
    "masses",
    "double-beta",
    "history",
    "chain",
    "fit",
    "forecast",
    "average",
    "reproduce",
    "report",
    "list",
    "train",
)
_ALLOCATIONS_BETWEEN_COLLECTIONS = 50_000


def main(arguments: list[str] | None = None) -> None:
    if arguments is None:
        arguments = sys.argv[1:]
        # The process is ours. Searching the imported modules for garbage is a tenth of a short command's time.
        gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)
    try:
        with mpi_root():
            _run(arguments)
    except NuoddsError as error:
        print(f"nuodds: {error}", file=sys.stderr)
        sys.exit(2)


def _run(arguments: list[str]) -> None:
    first = arguments[0] if arguments else "odds"
    wanted: tuple[str, ...]
    if first == "--version":
        print(f"nuodds {__version__}")
        return
    if first in ("--help", "-h"):
        wanted = COMMANDS
    elif first.startswith("-") or not arguments:
        wanted, arguments = ("odds",), ["odds", *arguments]
    elif first in COMMANDS:
        wanted = (first,)
    else:
        raise unknown_name("command", first, COMMANDS)

    app = typer.Typer(
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["--help", "-h"]},
    )
    app.callback(help="Is the neutrino mass ordering normal or inverted? Masses are in eV.")(lambda: None)
    # Only the command that runs is imported: start-up is most of its time.
    for name in wanted:
        app.command(name)(import_module(f"nuodds.cli.{name.replace('-', '_')}").command)
    app(arguments, prog_name="nuodds")
