"""A fit to mock data from planned surveys."""

from collections.abc import Mapping
from typing import Any, Unpack

import numpy as np

from nuodds.api.fit_options import ForecastOptions, assignments, suggesting_training
from nuodds.api.fitting import Fitting
from nuodds.api.inputs import ModelOptions, given, part
from nuodds.cosmology.emulator.file import load_emulator
from nuodds.cosmology.emulator.prediction import Predictor
from nuodds.cosmology.emulator.region import refuse_outside
from nuodds.cosmology.fit_result import ExpectedOdds, ForecastResult
from nuodds.cosmology.forecast import fiducial_point, mock_data
from nuodds.cosmology.mass_schemes import distinct_masses
from nuodds.cosmology.observations import Observations
from nuodds.cosmology.parameters import Point, numbers
from nuodds.cosmology.surveys import select_surveys
from nuodds.errors import InputError
from nuodds.mass_likelihood import MassLikelihood
from nuodds.options import several
from nuodds.ordering.model import build_model
from nuodds.progress import Progress, silent
from nuodds.results import curve
from nuodds.spectrum import ORDERINGS

DEFAULT_FIDUCIAL_SUMS = {"inverted": 0.1, "normal": 0.06}

_SCAN_ABOVE_FLOOR = np.array([0.0, 0.01, 0.02, 0.035, 0.05, 0.07, 0.1, 0.14])
_SCAN_EFFECTIVE_SAMPLES = 2000


def forecast(*, progress: Progress = silent, **options: Unpack[ForecastOptions]) -> ForecastResult:
    """`fit` on mock data from the surveys `cmb` and `bao`, at `fiducial_sum` in `fiducial_ordering`.

    `lensing` adds lensing reconstruction, `hubble_error` and `tau_error` add measurements of H0 and τ, and
    `fiducial` changes the true cosmology from Planck's best fit. `scan` repeats the forecast over the true Σ in
    both orderings. Every option of `fit` but `data` applies.
    """
    chosen = given(options, ForecastOptions)
    predictor = Predictor(load_emulator(options.get("emulator")))
    with suggesting_training(chosen):
        truth = _truth(chosen)
        refuse_outside(predictor.emulator, truth)
        fitting = Fitting(mock_observations(chosen, predictor), predictor, chosen)
        if chosen.get("scan") and "mnu" not in fitting.model.priors:
            raise InputError("A scan of the odds needs Σ free. Drop --scan or --fix mnu.")
        fields, inference = fitting.result_fields("forecast", progress, _three_mass_curves(fitting, progress))
        scan = _expected_odds(fitting, progress) if chosen.get("scan") else None
    result = ForecastResult(**fields, fiducial=numbers(truth), expected_odds=scan)
    fitting.finish(result, inference)
    return result


def mock_observations(options: Mapping[str, Any], predictor: Predictor) -> Observations:
    surveys = select_surveys(
        several(options.get("cmb")),
        several(options.get("bao")),
        bool(options.get("lensing")),
        hubble_error=options.get("hubble_error"),
        tau_error=options.get("tau_error"),
    )
    return mock_data(surveys, _truth(options), predictor)


def _truth(options: Mapping[str, Any]) -> Point:
    """The true cosmology, which takes any fixed value that it does not set itself."""
    ordering = options.get("fiducial_ordering", "normal")
    total = options.get("fiducial_sum", DEFAULT_FIDUCIAL_SUMS.get(ordering.lower(), 0.06))
    changes = {name: value for name, value in assignments(options, "fix").items() if name != "mnu"}
    oscillation = build_model(**part(options, ModelOptions)).oscillation
    return fiducial_point(total, ordering, oscillation, changes | assignments(options, "fiducial"))


def _three_mass_curves(fitting: Fitting, progress: Progress) -> MassLikelihood | None:
    """L(Σ) in each ordering, unless the user chose the masses or there is no true ordering.

    A future survey can tell three equal masses from the true spectrum, so their curve would bias the odds.
    """
    options = fitting.options
    if "masses" in options or "mnu" not in fitting.model.priors or "m1" not in _truth(options):
        return None
    # The curves depend on no prior of the masses.
    three = {
        key: value for key, value in options.items() if key not in (*ModelOptions.__annotations__, "output")
    }
    for key in ("range", "gaussian_prior"):
        three[key] = {name: pair for name, pair in assignments(options, key).items() if name != "mnu"}
    three |= {"masses": "either", "oscillation": fitting.oscillation}
    three["effective_samples"] = max(fitting.effective_samples // 2, 500)
    ordered = Fitting(fitting.observations, fitting.predictor, three)
    return ordered.mass_likelihood(ordered.infer(progress))


def _expected_odds(fitting: Fitting, progress: Progress) -> ExpectedOdds:
    kept = {key: value for key, value in fitting.options.items() if key != "output"}
    lines = {}
    errors: list[float] = []
    for ordering in ORDERINGS:
        sums = float(distinct_masses(0.0, ordering, fitting.oscillation)["mnu"]) + _SCAN_ABOVE_FLOOR
        ln_factors = []
        for total in sums.tolist():
            progress("Scanning the true Σ", len(errors), 2 * len(sums))
            options = kept | {"fiducial_sum": total, "fiducial_ordering": ordering}
            options["effective_samples"] = _SCAN_EFFECTIVE_SAMPLES
            one = Fitting(mock_observations(options, fitting.predictor), fitting.predictor, options)
            cosmology = _three_mass_curves(one, silent) or one.mass_likelihood(one.infer(silent))
            assert cosmology is not None
            ((prior, found),) = one.odds_under_one_prior(cosmology).priors.items()
            ln_factors.append(found.ln_factors.cosmology)
            errors.append(found.ln_bayes_factor_error)
        lines[ordering] = curve(sums, np.array(ln_factors, dtype=float))
    return ExpectedOdds(
        prior=prior, normal=lines["normal"], inverted=lines["inverted"], largest_error=max(errors)
    )
