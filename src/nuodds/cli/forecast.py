from typing import Annotated, Any

from typer import Option

from nuodds.api.forecast import forecast
from nuodds.cli.fit_options import engine_options, fit_options, parameter_options, survey_options
from nuodds.cli.options import Seed, model_options
from nuodds.cli.show import delivered
from nuodds.progress import Progress
from nuodds.results import Result


@delivered(survey_options, parameter_options, fit_options, engine_options, model_options)
def command(
    progress: Progress,
    scan: Annotated[bool, Option("--scan", help="Add the expected odds against the true Σ.")] = False,
    seed: Seed = 0,
    **options: Any,
) -> Result:
    """Fit mock data from planned surveys, then give the odds."""
    return forecast(scan=scan, seed=seed, progress=progress, **options)
