from typing import Annotated, Any

from typer import Option

from nuodds.cli.options import Seed, model_options, source_options, with_options
from nuodds.cli.show import delivered, progress_display
from nuodds.ordering.posterior import DEFAULT_SEED
from nuodds.output.report import DEFAULT_OUTPUT, report
from nuodds.results import Result


@delivered
@with_options(source_options, model_options)
def command(
    output: Annotated[str, Option(metavar="FILE", help="Where to write the page.")] = DEFAULT_OUTPUT,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace files that exist.")] = False,
    scan: Annotated[bool, Option("--scan", help="Add the odds as each prior's bounds move.")] = False,
    seed: Seed = DEFAULT_SEED,
    **options: Any,
) -> Result:
    """One self-contained HTML page: odds, factors, tension, masses, double-beta reach and citations."""
    with progress_display() as progress:
        return report(output, overwrite=overwrite, scan=scan, seed=seed, progress=progress, **options)
