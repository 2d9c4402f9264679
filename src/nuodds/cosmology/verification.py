"""A fit checked against CAMB itself and the raw likelihoods, at samples of its posterior."""

from collections.abc import Callable
from concurrent.futures import Executor

import msgspec
import numpy as np

from nuodds.cosmology.camb_theory import CambTheory, import_camb, run_camb
from nuodds.cosmology.inference import Inference
from nuodds.cosmology.observations import Observations
from nuodds.cosmology.parallel import TaskFailure, run_tasks
from nuodds.cosmology.parameters import DISTINCT_MASSES, PARAMETERS
from nuodds.cosmology.posterior import total_chi2
from nuodds.cosmology.sampling.weights import resample
from nuodds.errors import UntrustedError
from nuodds.mass_likelihood import MassLikelihood, Tabulated
from nuodds.progress import Progress
from nuodds.results import Record, weighted_quantiles

_FEWEST_FOR_A_SLOPE = 4


class Shift(Record, frozen=True, kw_only=True):
    """What CAMB would change, from a straight line through the χ² errors against Σ."""

    value: float
    error: float


class Verification(Record, frozen=True, kw_only=True):
    camb: str
    chi2_errors: tuple[float, ...]
    """χ²(CAMB) − χ²(emulator) at each sample."""
    chi2_error_rms: float
    chi2_error_mean: float
    limit_shift: Shift | None
    """Of the 95% limit on Σ, in eV. None where Σ is fixed or the samples are too few."""
    ln_odds_shift: Shift | None
    failures: tuple[str, ...]


def verify(
    inference: Inference,
    observations: Observations,
    count: int,
    ln_odds: Callable[[MassLikelihood], float],
    cosmology: MassLikelihood | None,
    rng: np.random.Generator,
    executor: Executor | None,
    workers: int | None,
    progress: Progress,
) -> Verification:
    version, terms = import_camb().__version__, observations.raw_terms()
    samples = inference.samples
    chosen = resample(samples.weights, count, rng)
    names = [name for name in (*PARAMETERS, *DISTINCT_MASSES) if name in samples.columns]
    fixed = inference.model.fixed | inference.fixed_masses
    points = [fixed | {name: float(samples.columns[name][index]) for name in names} for index in chosen]

    errors, failures = np.full(count, np.nan), {}
    for done, (index, output) in enumerate(run_tasks(run_camb, points, executor, workers), 1):
        if isinstance(output, TaskFailure):
            failures[index] = f"sample {index}: {output}"
        else:
            exact = total_chi2(terms, CambTheory(points[index], output))[0]
            errors[index] = exact - samples.columns["chi2"][chosen[index]]
        progress("Running CAMB", done, count)
    worked = ~np.isnan(errors)
    if not worked.any():
        raise UntrustedError(f"CAMB failed at every sample ({failures[0]}). Check that CAMB runs here.")
    errors = errors[worked]

    limit_shift = odds_shift = None
    if cosmology and len(errors) >= _FEWEST_FOR_A_SLOPE:
        sums = samples.columns["mnu"]
        (slope, _), covariance = np.polyfit(sums[chosen[worked]], -errors / 2, 1, cov=True)

        def shift(effect: Callable[[float], float]) -> Shift:
            spread = covariance[0, 0] ** 0.5
            return Shift(
                value=float(effect(slope) - effect(0)),
                error=float(abs(effect(slope + spread) - effect(slope - spread)) / 2),
            )

        limit_shift = shift(
            lambda tilt: weighted_quantiles(sums, samples.weights * np.exp(tilt * sums), (0.95,))[0]
        )
        odds_shift = shift(lambda tilt: ln_odds(_tilted(cosmology, tilt)))
    return Verification(
        camb=version,
        chi2_errors=tuple(errors.tolist()),
        chi2_error_rms=float(np.sqrt(np.mean(errors**2))),
        chi2_error_mean=float(errors.mean()),
        limit_shift=limit_shift,
        ln_odds_shift=odds_shift,
        failures=tuple(failures[index] for index in sorted(failures)),
    )


def _tilted(cosmology: MassLikelihood, slope: float) -> MassLikelihood:
    shapes = {
        field: msgspec.structs.replace(
            shape, ln_likelihood=tuple((slope * np.array(shape.sums) + shape.ln_likelihood).tolist())
        )
        for field in ("shape", "inverted_shape")
        if isinstance(shape := getattr(cosmology, field), Tabulated)
    }
    return msgspec.structs.replace(cosmology, **shapes)
