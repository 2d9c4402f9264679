from typing import Annotated, Any

from typer import Option

from nuodds.api.masses import masses
from nuodds.cli.chain_options import reader_options
from nuodds.cli.options import Seed, model_options, source_options
from nuodds.cli.show import delivered
from nuodds.ordering.posterior import DEFAULT_SEED
from nuodds.results import Result


@delivered(source_options, reader_options, model_options)
def command(
    samples: Annotated[int, Option(metavar="N", help="Keep N equally weighted draws in the JSON.")] = 0,
    seed: Seed = DEFAULT_SEED,
    **options: Any,
) -> Result:
    """Posteriors of Σ, the masses, m_β and m_ββ under one prior (flat-lightest by default)."""
    return masses(samples=samples, seed=seed, **options)
