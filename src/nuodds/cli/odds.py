from typing import Annotated, Any

from typer import Option

from nuodds.api.odds import odds
from nuodds.cli.options import model_options, source_options, with_options
from nuodds.cli.show import delivered, progress_display
from nuodds.results import Result


@delivered
@with_options(source_options, model_options)
def command(
    scan: Annotated[bool, Option("--scan", help="Also move each bound of each prior in turn.")] = False,
    **options: Any,
) -> Result:
    """Odds of normal against inverted ordering, under every prior unless --prior picks some."""
    with progress_display() as progress:
        return odds(scan=scan, progress=progress, **options)
