from typing import Annotated, Any

from typer import Option

from nuodds.api.history import history
from nuodds.cli.options import Names, model_options
from nuodds.cli.show import delivered
from nuodds.results import Result


@delivered(model_options)
def command(
    cosmology: Annotated[
        Names, Option(metavar="NAME|FILE", help="A dated limit, in place of the usual sequence. Repeats.")
    ] = None,
    **options: Any,
) -> Result:
    """The odds against year, with the oscillation fit and the priors held fixed."""
    return history(cosmology=cosmology, **options)
