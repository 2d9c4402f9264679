from typing import Annotated, Any

from typer import Argument, Option

from nuodds.api.average import average
from nuodds.cli.chain_options import EvidenceMethod, reader_options
from nuodds.cli.fit_options import data_options, engine_options, grid_options, parameter_options
from nuodds.cli.options import Names, Seed, model_options
from nuodds.cli.show import delivered
from nuodds.progress import Progress
from nuodds.results import Result


@delivered(data_options, grid_options, parameter_options, engine_options, reader_options, model_options)
def command(
    progress: Progress,
    roots: Annotated[
        Names, Argument(metavar="[ROOT...]", help="One chain for each model, or their folder.")
    ] = None,
    model_prior: Annotated[
        Names, Option(metavar="NAME=WEIGHT", help="A model's prior weight. Repeats. [default: 1 each]")
    ] = None,
    parameter: Annotated[Names, Option(metavar="NAME", help="Tabulate this parameter too. Repeats.")] = None,
    same_data: Annotated[
        bool,
        Option("--same-data", help="The chains share their data, though the files name them differently."),
    ] = False,
    evidence: EvidenceMethod = "auto",
    seed: Seed = 0,
    **options: Any,
) -> Result:
    """Limits, R functions and ordering odds, marginalised over cosmological models: chains, or fits to --data."""
    return average(
        *roots or (),
        model_prior=model_prior,
        parameter=parameter,
        same_data=same_data,
        evidence=evidence,
        seed=seed,
        progress=progress,
        **options,
    )
