from typing import Annotated

import typer

from nuodds.api.list_inputs import Listing, list_inputs
from nuodds.cli.show import delivered


@delivered()
def command(
    kind: Annotated[
        str | None, typer.Argument(help="One kind of entry, such as cosmology, oscillation or laboratory.")
    ] = None,
) -> Listing:
    """Show the published inputs that can be named, with their sources."""
    return list_inputs(kind)
