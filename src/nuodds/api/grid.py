"""A set of models fitted to the same data, for `average`."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from statistics import NormalDist
from typing import Any

import msgspec
import numpy as np

from nuodds.api.fit_options import ParameterOptions, WorkerOptions, assignments, suggesting_training
from nuodds.api.fitting import METHODS, Fitting
from nuodds.api.inputs import part
from nuodds.chains.models import SampledModel
from nuodds.chains.priors import Prior
from nuodds.cosmology.checkpoints import save_arrays, saved_arrays
from nuodds.cosmology.emulator.file import load_emulator
from nuodds.cosmology.emulator.prediction import Predictor
from nuodds.cosmology.model import QUINTESSENCE
from nuodds.cosmology.model_sets import DEFAULT_SET, listed_models
from nuodds.cosmology.observations import real_data
from nuodds.cosmology.parallel import TaskFailure, run_tasks
from nuodds.cosmology.parameters import PARAMETERS, default_point, numbers
from nuodds.cosmology.posterior import total_chi2
from nuodds.errors import NuoddsError, UntrustedError
from nuodds.files import PathLike
from nuodds.mass_likelihood import MassLikelihood
from nuodds.options import several
from nuodds.progress import Progress, silent
from nuodds.results import Array, Record
from nuodds.version import __version__


class GridOptions(ParameterOptions, WorkerOptions, total=False):
    data: PathLike | Iterable[PathLike] | None
    models: str | Iterable[str] | None
    effective_samples: int | None
    emulator: PathLike | None
    checkpoint: PathLike | None


class _Fitted(Record, frozen=True, kw_only=True):
    columns: tuple[str, ...]
    ln_evidence: float
    ln_evidence_error: float
    mass_likelihood: MassLikelihood | None


def models_from_fits(
    options: Mapping[str, Any], seed: int, progress: Progress
) -> tuple[list[SampledModel], list[str]]:
    """Each finished fit is kept on disk until all are done, so that a killed run resumes."""
    data = several(options["data"])
    predictor = Predictor(load_emulator(options.get("emulator")))
    observations = real_data(data, predictor)
    shared = {key: options[key] for key in ("effective_samples", "emulator") if key in options}
    tasks = [
        _options_of(free, options) | shared | {"data": data, "seed": seed}
        for free in listed_models(several(options.get("models")) or [DEFAULT_SET])
    ]
    fittings = [Fitting(observations, predictor, task) for task in tasks]

    # Any change to the data or to the emulator moves this number, so a stale fit is never taken up.
    fingerprint = round(float(total_chi2(observations.terms, predictor(default_point(), 1))[0]), 7)
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "nuodds" / "unfinished-grids"
    stamps = (
        hashlib.sha256(repr((__version__, fingerprint, task)).encode()).hexdigest()[:20] for task in tasks
    )
    paths = [Path(options.get("checkpoint", cache)) / f"{stamp}.npz" for stamp in stamps]
    done = {index: stored for index, path in enumerate(paths) if (stored := saved_arrays(path))}
    missing = [index for index in range(len(tasks)) if index not in done]

    failures = []
    for task, outcome in run_tasks(_fit, [tasks[index] for index in missing], **part(options, WorkerOptions)):
        index = missing[task]
        if isinstance(outcome, TaskFailure | NuoddsError):
            failures.append(f"{fittings[index].model.name}: {outcome}")
        else:
            save_arrays(paths[index], outcome)
            done[index] = outcome
        progress("Fitting models", len(done) + len(failures), len(tasks))
    if failures:
        raise UntrustedError(
            f"{len(failures)} of {len(tasks)} models could not be fitted; the others are kept for the next run. "
            + " ".join(sorted(failures))
        )
    if "checkpoint" not in options:
        for path in paths:
            path.unlink(missing_ok=True)
    models = [_model(fitting, done[index]) for index, fitting in enumerate(fittings)]
    return models, [*observations.references, *METHODS]


def _options_of(free: tuple[str, ...], options: Mapping[str, Any]) -> dict[str, Any]:
    """A prior applies to the models that free its parameter, and a fixed value to those that do not."""
    free = (*several(options.get("free")), *free)
    named = {name for model in listed_models(free) for name in model}
    named |= {"w"} if QUINTESSENCE in named else set()
    named |= {"nnu"} if "meffsterile" in named else set()
    fix = {"mnu": PARAMETERS["mnu"].default} | assignments(options, "fix")
    fix = {name: value for name, value in fix.items() if name not in named}
    sampled = named | {name for name, known in PARAMETERS.items() if not known.extension} - fix.keys()
    priors = {
        key: {name: pair for name, pair in assignments(options, key).items() if name in sampled}
        for key in ("range", "gaussian_prior")
    }
    return {"free": list(free), "fix": fix, **priors}


def _fit(options: dict[str, Any]) -> dict[str, Array] | NuoddsError:
    predictor = Predictor(load_emulator(options.get("emulator")))
    try:
        with suggesting_training(options):
            fitting = Fitting(real_data(options["data"], predictor), predictor, options)
            inference = fitting.infer(silent)
    except NuoddsError as error:
        return error
    columns = {name: values for name, values in inference.samples.columns.items() if name != "chi2"}
    summary = _Fitted(
        columns=tuple(columns),
        ln_evidence=inference.ln_evidence,
        ln_evidence_error=inference.ln_evidence_error(),
        mass_likelihood=fitting.mass_likelihood(inference),
    )
    return {
        "summary": np.frombuffer(msgspec.json.encode(summary), dtype=np.uint8),
        "samples": np.array(list(columns.values())),
        "weights": inference.samples.weights,
    }


def _model(fitting: Fitting, stored: dict[str, Array]) -> SampledModel:
    summary = msgspec.json.decode(stored["summary"].tobytes(), type=_Fitted)
    return SampledModel(
        name=fitting.model.name,
        ln_evidence=summary.ln_evidence,
        ln_evidence_error=summary.ln_evidence_error,
        samples=dict(zip(summary.columns, stored["samples"], strict=True)),
        weights=stored["weights"],
        fixed=numbers(fitting.model.fixed),
        ranges=fitting.ranges(),
        mass_likelihood=summary.mass_likelihood,
        mass_prior=_gaussian_mass_prior(fitting),
        data=fitting.observations.data,
    )


def _gaussian_mass_prior(fitting: Fitting) -> Prior | None:
    prior = fitting.model.priors.get("mnu")
    if prior is None or prior.gaussian is None:
        return None
    return Prior(prior.low, prior.high, "Gaussian", np.vectorize(NormalDist(*prior.gaussian).cdf))
