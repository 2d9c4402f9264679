"""The options that `fit`, `forecast`, `train` and `average` share, and the objects that they stand for."""

import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from typing import Any, TypedDict

from nuodds.api.inputs import ModelOptions
from nuodds.cosmology.emulator.region import OutsideRegion
from nuodds.cosmology.model import Model, build_model
from nuodds.cosmology.parameters import parameter_name
from nuodds.errors import InputError, UntrustedError, flag
from nuodds.files import PathLike
from nuodds.options import named_values, several

Values = Mapping[str, float] | Iterable[str] | None
Pairs = Mapping[str, Sequence[float]] | Iterable[str] | None


class ParameterOptions(TypedDict, total=False):
    """The cosmological model. Each mapping may also be given as the command's `NAME=...` strings."""

    free: str | Iterable[str] | None
    fix: Values
    range: Pairs
    gaussian_prior: Pairs


class SurveyOptions(TypedDict, total=False):
    """Mock data."""

    cmb: PathLike | Iterable[PathLike] | None
    bao: PathLike | Iterable[PathLike] | None
    lensing: bool | None
    hubble_error: float | None
    tau_error: float | None
    fiducial_sum: float | None
    fiducial_ordering: str | None
    fiducial: Values


class WorkerOptions(TypedDict, total=False):
    """Where CAMB runs."""

    workers: int | None
    executor: Executor | None


class FitOptions(ParameterOptions, ModelOptions, WorkerOptions, total=False):
    masses: str | None
    effective_samples: int | None
    profile: bool | None
    verify: int | None
    output: PathLike | None
    overwrite: bool | None
    emulator: PathLike | None
    seed: int | None


class ForecastOptions(FitOptions, SurveyOptions, total=False):
    scan: bool | None


_FORMS = {"fix": "VALUE", "fiducial": "VALUE", "range": "LO,HI", "gaussian_prior": "MEAN,SD"}


def assignments(options: Mapping[str, Any], key: str) -> dict[str, Any]:
    """One of the `NAME=...` options, as numbers or pairs by canonical name."""
    form = _FORMS[key]
    found: dict[str, Any] = {}
    for text, value in named_values(options.get(key)):
        try:
            numbers = tuple(map(float, value.split(",") if isinstance(value, str) else several(value)))
        except (TypeError, ValueError):
            numbers = ()
        if len(numbers) != len(form.split(",")):
            raise InputError(
                f"{flag(key)} takes NAME={form}, not {text}{f'={value}' if value != '' else ''}."
            )
        name = parameter_name(text)
        if name in found:
            raise InputError(f"{flag(key)} sets {name} twice. Keep one.")
        found[name] = numbers if len(numbers) > 1 else numbers[0]
    return found


def cosmological_model(options: Mapping[str, Any], *, calibrated: bool) -> Model:
    fix, ranges, gaussians = (assignments(options, key) for key in ("fix", "range", "gaussian_prior"))
    return build_model(several(options.get("free")), fix, ranges, gaussians, calibrated=calibrated)


def whole_number(options: Mapping[str, Any], key: str, default: int, least: int, most: int) -> int:
    value = options.get(key, default)
    if not hasattr(value, "__index__") or not least <= value <= most:
        raise InputError(f"{flag(key)} must be a whole number from {least} to {most}, not {value!r}.")
    return int(value)


def posterior_arguments(options: Mapping[str, Any]) -> str:
    """The options that decide where a posterior lies, as the command takes them."""
    words = []
    for key in ("data", *SurveyOptions.__annotations__, *ParameterOptions.__annotations__):
        if key in _FORMS:
            values = [f"{n}={','.join(map(repr, several(v)))}" for n, v in assignments(options, key).items()]
        else:
            values = several(options.get(key))
        for value in values:
            words += [] if value is False else [flag(key)] if value is True else [flag(key), str(value)]
    return shlex.join(words)


@contextmanager
def suggesting_training(options: Mapping[str, Any]) -> Iterator[None]:
    """Complete a refusal with the command that extends the emulator over this posterior."""
    try:
        yield
    except OutsideRegion as error:
        base = f" --emulator {shlex.quote(str(options['emulator']))}" if options.get("emulator") else ""
        name = "extended-again.npz" if "extended.npz" in base else "extended.npz"
        raise UntrustedError(
            f"{error} Extend the emulator with `nuodds train --extend{base} {posterior_arguments(options)} "
            f"--output {name}`, then run this again with `--emulator {name}`."
        ) from None
