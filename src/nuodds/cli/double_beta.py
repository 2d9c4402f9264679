from typing import Annotated, Any

from typer import Option

from nuodds.api.double_beta import double_beta
from nuodds.cli.chain_options import reader_options
from nuodds.cli.options import Names, Seed, model_options, source_options
from nuodds.cli.show import delivered
from nuodds.ordering.posterior import DEFAULT_SEED
from nuodds.results import Result


@delivered(source_options, reader_options, model_options)
def command(
    experiment: Annotated[
        Names, Option(metavar="NAME|FILE", help="A search. Repeats. [default: all]")
    ] = None,
    isotope: Annotated[Names, Option(metavar="NAME", help="Such as Xe-136. Repeats. [default: all]")] = None,
    seed: Seed = DEFAULT_SEED,
    **options: Any,
) -> Result:
    """Half-lives and the chance of a discovery under one prior (flat-lightest by default)."""
    return double_beta(experiment=experiment, isotope=isotope, seed=seed, **options)
