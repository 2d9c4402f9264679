"""A cosmological fit, and the odds that follow from it."""

from collections.abc import Iterable
from typing import Unpack

from nuodds.api.fit_options import FitOptions, suggesting_training
from nuodds.api.fitting import Fitting
from nuodds.api.inputs import given
from nuodds.cosmology.emulator.file import load_emulator
from nuodds.cosmology.emulator.prediction import Predictor
from nuodds.cosmology.fit_result import FitResult
from nuodds.cosmology.observations import real_data
from nuodds.files import PathLike
from nuodds.options import several
from nuodds.progress import Progress, silent

DEFAULT_DATA = ("planck-2018", "planck-2018-lensing", "desi-dr2")


def fit(
    data: PathLike | Iterable[PathLike] | None = None,
    *,
    progress: Progress = silent,
    **options: Unpack[FitOptions],
) -> FitResult:
    """The posterior, the evidence, L(Σ) and the ordering odds from CMB, BAO and supernova `data`.

    The model is ΛCDM + Σ, changed by `free`, `fix`, `range` and `gaussian_prior`. `masses` is `degenerate`,
    `normal`, `inverted` or `either`. `profile` adds the profile likelihood of Σ, `verify` checks that many
    samples against CAMB, and `output` saves a chain. The options of `odds` that are not about L(Σ) apply too.
    """
    chosen = {"data": several(data) or list(DEFAULT_DATA)} | given(options, FitOptions)
    predictor = Predictor(load_emulator(options.get("emulator")))
    with suggesting_training(chosen):
        fitting = Fitting(real_data(chosen["data"], predictor), predictor, chosen)
        fields, inference = fitting.result_fields("fit", progress)
    result = FitResult(**fields)
    fitting.finish(result, inference)
    return result
