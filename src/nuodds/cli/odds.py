from typing import Annotated, Any

from typer import Option

from nuodds.api.odds import odds
from nuodds.cli.chain_options import reader_options
from nuodds.cli.options import model_options, source_options
from nuodds.cli.show import delivered
from nuodds.progress import Progress
from nuodds.results import Result


@delivered(source_options, reader_options, model_options)
def command(
    progress: Progress,
    scan: Annotated[bool, Option("--scan", help="Also move each bound of each prior in turn.")] = False,
    **options: Any,
) -> Result:
    """Odds of normal against inverted ordering, under every prior unless --prior picks some."""
    return odds(scan=scan, progress=progress, **options)
