from typing import Annotated, Any

from typer import Option

from nuodds.cli.chain_options import reader_options
from nuodds.cli.options import Overwrite, Seed, model_options, source_options
from nuodds.cli.show import delivered
from nuodds.ordering.posterior import DEFAULT_SEED
from nuodds.output.report import DEFAULT_OUTPUT, report
from nuodds.progress import Progress
from nuodds.results import Result


@delivered(source_options, reader_options, model_options)
def command(
    progress: Progress,
    output: Annotated[str, Option(metavar="FILE", help="Where to write the page.")] = DEFAULT_OUTPUT,
    overwrite: Overwrite = False,
    scan: Annotated[bool, Option("--scan", help="Add the odds as each prior's bounds move.")] = False,
    seed: Seed = DEFAULT_SEED,
    **options: Any,
) -> Result:
    """One self-contained HTML page: odds, factors, tension, masses, double-beta reach and citations."""
    return report(output, overwrite=overwrite, scan=scan, seed=seed, progress=progress, **options)
