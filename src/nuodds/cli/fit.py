from typing import Any

from nuodds.api.fit import fit
from nuodds.cli.fit_options import data_options, engine_options, fit_options, parameter_options
from nuodds.cli.options import Seed, model_options
from nuodds.cli.show import delivered
from nuodds.progress import Progress
from nuodds.results import Result


@delivered(data_options, parameter_options, fit_options, engine_options, model_options)
def command(progress: Progress, seed: Seed = 0, **options: Any) -> Result:
    """Fit CMB, BAO and supernova data (by default Planck 2018 with lensing and DESI DR2), then give the odds."""
    return fit(seed=seed, progress=progress, **options)
