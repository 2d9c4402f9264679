from typing import Any

from nuodds.api.fit import fit
from nuodds.cli.fit_options import data_options, engine_options, fit_options, parameter_options
from nuodds.cli.options import Seed, model_options, with_options
from nuodds.cli.show import delivered, progress_display
from nuodds.results import Result


@delivered
@with_options(data_options, parameter_options, fit_options, engine_options, model_options)
def command(seed: Seed = 0, **options: Any) -> Result:
    """Fit CMB, BAO and supernova data (by default Planck 2018 with lensing and DESI DR2), then give the odds."""
    with progress_display() as progress:
        return fit(seed=seed, progress=progress, **options)
