"""A cosmological model: which parameters are free, with what priors, and the values of the rest."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from nuodds.cosmology.parameters import (
    MAX_STERILE_THERMAL_MASS,
    PARAMETERS,
    STANDARD_NEFF,
    Point,
    default_point,
    parameter_name,
)
from nuodds.errors import InputError
from nuodds.results import Array

QUINTESSENCE = "w>-1"


@dataclass(frozen=True)
class Prior:
    """Flat between `low` and `high`, or a Gaussian cut there."""

    low: float
    high: float
    gaussian: tuple[float, float] | None = None

    def ln_density(self, values: Array) -> Array | float:
        if self.gaussian is None:
            return -math.log(self.high - self.low)
        mean, sd = self.gaussian
        return -0.5 * ((values - mean) / sd) ** 2 - math.log(sd * math.sqrt(2 * math.pi) * self.kept_share)

    @property
    def kept_share(self) -> float:
        if self.gaussian is None:
            return 1.0
        mean, sd = self.gaussian
        low, high = ((edge - mean) / (sd * math.sqrt(2)) for edge in (self.low, self.high))
        return (math.erfc(low) - math.erfc(high) if low > 0 else math.erfc(-high) - math.erfc(-low)) / 2

    @property
    def bulk(self) -> tuple[float, float]:
        """The range, less a Gaussian's tails beyond 40σ, where a float cannot hold the density."""
        if self.gaussian is None:
            return self.low, self.high
        mean, sd = self.gaussian
        return max(self.low, mean - 40 * sd), min(self.high, mean + 40 * sd)


@dataclass(frozen=True)
class Model:
    priors: dict[str, Prior]
    """In the order of PARAMETERS."""
    fixed: Point

    @property
    def name(self) -> str:
        extras = [
            QUINTESSENCE if name == "w" and prior.low == -1 else name
            for name, prior in self.priors.items()
            if name == "mnu" or PARAMETERS[name].extension
        ]
        return "+".join(["ΛCDM", *extras])

    @cached_property
    def ln_sterile_share(self) -> float:
        """ln of the share of the priors on nnu and meffsterile that the cap on the thermal mass leaves."""
        if "meffsterile" not in self.priors or "nnu" not in self.priors:
            return 0.0
        cells = (np.arange(2000) + 0.5) / 2000
        grids, weights = {}, {}
        for name in ("nnu", "meffsterile"):
            low, high = self.priors[name].bulk
            grids[name] = low + (high - low) * cells
            weights[name] = np.exp(self.priors[name].ln_density(grids[name])) * np.full(
                2000, (high - low) / 2000
            )
        below = np.cumsum(weights["meffsterile"]) - weights["meffsterile"] / 2
        return math.log(
            weights["nnu"] @ np.interp(sterile_cap(grids["nnu"]), grids["meffsterile"], below, 0, 1)
        )


def sterile_cap(nnu: Array) -> Array:
    """The largest meffsterile whose thermal mass is within the cap."""
    return MAX_STERILE_THERMAL_MASS * np.maximum(nnu - STANDARD_NEFF, 0) ** 0.75


def build_model(
    free: Iterable[str] = (),
    fix: Mapping[str, float] | None = None,
    ranges: Mapping[str, tuple[float, float]] | None = None,
    gaussians: Mapping[str, tuple[float, float]] | None = None,
    *,
    calibrated: bool = False,
) -> Model:
    """ΛCDM + Σ with these changes. Giving an extension a prior frees it; `calibrated` adds A_planck."""
    fixed, limits, widths = _canonical(fix), _canonical(ranges), _canonical(gaussians)
    asked = set(limits) | set(widths)
    for name in free:
        if name.replace(" ", "").lower() in (QUINTESSENCE, "w0>-1"):
            limits.setdefault("w", (-1, PARAMETERS["w"].prior[1]))
            name = "w"
        asked.add(parameter_name(name))
    if both := sorted(asked & fixed.keys()):
        raise InputError(f"{both[0]} is both fixed and free. Drop one of the two options.")
    for name, value in fixed.items():
        _check_physical(name, value, f"The value {name} = {value}")
    if not calibrated and "A_planck" in asked | fixed.keys():
        raise InputError("None of these data depends on A_planck. Drop the option that sets it.")

    point = default_point() | fixed
    sterile = "meffsterile" in asked or point["meffsterile"] > 0
    names = asked | {n for n, p in PARAMETERS.items() if not p.extension and (calibrated or n != "A_planck")}
    names = (names | ({"nnu"} if sterile else set())) - fixed.keys()
    if "A_planck" in names - asked:
        widths["A_planck"] = (PARAMETERS["A_planck"].default, PARAMETERS["A_planck"].step)
    priors = {name: _prior(name, limits.get(name), widths.get(name)) for name in PARAMETERS if name in names}
    if sterile:
        priors |= _sterile_priors(priors, point)
    lowest = [priors[name].low if name in priors else point[name] for name in ("w", "wa")]
    if sum(lowest) >= 0:
        raise InputError(
            "w + wa must be able to go below 0, or the universe has no matter era. Lower w or wa."
        )
    return Model(priors, {name: float(value) for name, value in point.items() if name not in priors})


def _canonical(given: Mapping[str, Any] | None) -> dict[str, Any]:
    return {parameter_name(name): value for name, value in (given or {}).items()}


def _prior(name: str, limits: tuple[float, float] | None, gaussian: tuple[float, float] | None) -> Prior:
    low, high = map(float, limits or PARAMETERS[name].prior)
    for edge in (low, high):
        _check_physical(name, edge, f"The prior range {name} = {low:g} to {high:g}")
    if low >= high:
        raise InputError(
            f"The range of {name}, {low:g} to {high:g}, is empty. Give LO below HI, or use --fix."
        )
    if gaussian is None:
        return Prior(low, high)
    mean, sd = map(float, gaussian)
    if not (math.isfinite(mean) and 0 < sd < math.inf):
        raise InputError(
            f"The Gaussian prior on {name} needs a finite mean and a positive width, not {mean}, {sd}."
        )
    prior = Prior(low, high, (mean, sd))
    if prior.kept_share < 1e-6:
        raise InputError(
            f"The Gaussian prior {name} = {mean:g} ± {sd:g} lies outside the range {low:g} to {high:g}. "
            "Move it, or widen the range."
        )
    return prior


def _check_physical(name: str, value: float, subject: str) -> None:
    low, high = PARAMETERS[name].physical
    if not (math.isfinite(value) and low <= value <= high):
        raise InputError(
            f"{subject} is outside the physical range, {low:g} to {high:g}. Give finite values in it."
        )


def _sterile_priors(priors: dict[str, Prior], point: Point) -> dict[str, Prior]:
    """The priors narrowed to where a sterile state exists and is under the cap."""
    lightest = priors["meffsterile"].low if "meffsterile" in priors else point["meffsterile"]
    needed = STANDARD_NEFF + (lightest / MAX_STERILE_THERMAL_MASS) ** (4 / 3)
    if (priors["nnu"].high if "nnu" in priors else point["nnu"]) <= needed:
        raise InputError(
            f"This sterile state needs nnu above {needed:.4g}, to exist and to keep its thermal mass under "
            f"{MAX_STERILE_THERMAL_MASS:g} eV. Raise nnu, or leave it free."
        )
    if "nnu" in priors:
        return {"nnu": replace(priors["nnu"], low=max(priors["nnu"].low, needed))}
    if "meffsterile" in priors:
        cap = float(sterile_cap(point["nnu"]))
        return {"meffsterile": replace(priors["meffsterile"], high=min(priors["meffsterile"].high, cap))}
    return {}
