"""Building or extending an emulator."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from nuodds.api.fit_options import (
    ParameterOptions,
    SurveyOptions,
    WorkerOptions,
    cosmological_model,
    posterior_arguments,
    whole_number,
)
from nuodds.api.fitting import METHODS
from nuodds.api.forecast import mock_observations
from nuodds.api.inputs import given, part, provenance
from nuodds.cosmology.camb_theory import SETTINGS, import_camb
from nuodds.cosmology.emulator.file import Emulator, load_emulator
from nuodds.cosmology.emulator.prediction import Predictor
from nuodds.cosmology.observations import Observations, real_data
from nuodds.cosmology.training.plan import STANDARD_AIMS, Aim
from nuodds.cosmology.training.result import TrainingResult
from nuodds.cosmology.training.rounds import Training
from nuodds.errors import InputError
from nuodds.files import PathLike, refuse_to_overwrite
from nuodds.options import several
from nuodds.progress import Progress, silent

DEFAULT_CALLS = 1400
DEFAULT_CALLS_TO_EXTEND = 90


class TrainOptions(ParameterOptions, SurveyOptions, WorkerOptions, total=False):
    data: PathLike | Iterable[PathLike] | None
    extend: bool | None
    emulator: PathLike | None
    calls: int | None
    overwrite: bool | None
    seed: int | None


def train(
    output: PathLike, *, progress: Progress = silent, **options: Unpack[TrainOptions]
) -> TrainingResult:
    """Train an emulator on `calls` runs of CAMB, and write it to `output`.

    With `extend`, the calls are added to the shipped emulator or to `emulator`. They are aimed at the posterior
    that `data` (or `cmb`) and the model's options describe, or else at the standard set of posteriors. Each call
    is kept in the folder `output`.calls, so that running the same command again resumes.
    """
    chosen = given(options, TrainOptions)
    refuse_to_overwrite(output, overwrite=bool(chosen.get("overwrite")))
    base = load_emulator(chosen.get("emulator")) if chosen.get("extend") or "emulator" in chosen else None
    calls = whole_number(
        chosen, "calls", DEFAULT_CALLS_TO_EXTEND if base else DEFAULT_CALLS, 1 if base else 4, 20_000
    )
    if base:
        _refuse_other_camb(base)
    training = Training(
        Path(f"{output}.calls"),
        whole_number(chosen, "seed", 0, 0, 2**63),
        chosen.pop("executor", None),
        chosen.pop("workers", None),
        progress,
    )
    emulator, errors = training.run(base, _aims(chosen), calls)
    emulator.save(output)
    return TrainingResult(
        provenance=provenance("train", {"output": output, **chosen}, METHODS),
        output=str(output),
        header=emulator.header,
        reused=training.reused,
        errors={block: tuple(np.quantile(values, [0.5, 0.9]).tolist()) for block, values in errors.items()},
        failures=tuple(training.failures),
    )


def _aims(options: Mapping[str, Any]) -> tuple[Aim, ...]:
    if "data" not in options and "cmb" not in options:
        if any(part(options, ParameterOptions).values()) or any(part(options, SurveyOptions).values()):
            raise InputError("Training aims at a posterior, so a model needs data. Add --data or --cmb.")
        return STANDARD_AIMS

    def observe(predictor: Predictor) -> Observations:
        if "data" in options:
            return real_data(several(options["data"]), predictor)
        return mock_observations(options, predictor)

    aim = Aim(
        posterior_arguments(options),
        observe,
        lambda seen: cosmological_model(options, calibrated=seen.calibrated),
    )
    # A misspelt name should not wait for the first round of CAMB.
    aim.model(observe(Predictor(load_emulator(options.get("emulator")))))
    return (aim,)


def _refuse_other_camb(base: Emulator) -> None:
    installed = import_camb().__version__
    if (base.header.camb, base.header.settings) != (installed, SETTINGS):
        raise InputError(
            f"This emulator stands for CAMB {base.header.camb} with the settings {base.header.settings}, and calls "
            f"of CAMB {installed} with today's settings would not fit in. Install camb=={base.header.camb}, or "
            "train a new emulator without --extend."
        )
