from typing import Annotated, Any

from typer import Option

from nuodds.api.train import train
from nuodds.cli.fit_options import data_options, engine_options, parameter_options, survey_options
from nuodds.cli.options import Overwrite, Seed
from nuodds.cli.show import delivered
from nuodds.progress import Progress
from nuodds.results import Result


@delivered(data_options, parameter_options, survey_options, engine_options)
def command(
    progress: Progress,
    output: Annotated[str, Option(metavar="FILE", help="Where to write the emulator.")],
    extend: Annotated[
        bool, Option("--extend", help="Add to the shipped emulator, or to --emulator.")
    ] = False,
    calls: Annotated[
        int | None, Option(metavar="N", help="Runs of CAMB. [default: 1400, or 90 to extend]")
    ] = None,
    overwrite: Overwrite = False,
    seed: Seed = 0,
    **options: Any,
) -> Result:
    """Build an emulator from CAMB, or extend one over a posterior. Run it again to resume."""
    return train(
        output, extend=extend, calls=calls, overwrite=overwrite, seed=seed, progress=progress, **options
    )
