"""The one-dimensional priors under which a chain was sampled."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nuodds.results import Array

UNKNOWN = "of an unknown form"

_erf = np.vectorize(math.erf, otypes=[float])


def _uniform(values: Array) -> Array:
    return values


@dataclass(frozen=True)
class Prior:
    lower: float = -math.inf
    upper: float = math.inf
    form: str = "flat"
    integral: Callable[[Array], Array] = _uniform
    """An antiderivative of the density, which need not be normalised."""
    known_volume: float | None = None
    """Given where `integral` does not reach the bounds."""

    def mass_between(self, lower: float, upper: float) -> float:
        with np.errstate(divide="ignore", invalid="ignore"):
            return float(np.diff(self.integral(np.clip([lower, upper], self.lower, self.upper)))[0])

    @property
    def volume(self) -> float:
        """The integral of the unnormalised density; not finite where the prior is improper."""
        return self.known_volume or self.mass_between(self.lower, self.upper)

    def scaled(self, factor: float) -> "Prior":
        """The prior of `factor` times the parameter."""
        return Prior(
            self.lower * factor, self.upper * factor, self.form, lambda x: factor * self.integral(x / factor)
        )

    def __str__(self) -> str:
        if math.isfinite(self.upper):
            return f"{self.form} on [{self.lower:.4g}, {self.upper:.4g}]"
        return f"{self.form} above {self.lower:.4g}" if self.lower not in (0, -math.inf) else self.form


def log_uniform(lower: float, upper: float) -> Prior:
    return Prior(max(lower, 0.0), upper, "log-uniform", np.log)


def gaussian(centre: float, width: float, lower: float = -math.inf, upper: float = math.inf) -> Prior:
    """exp[−(x − centre)² / 2 width²], which is one at its peak, as samplers store it."""
    if not width > 0:
        raise ValueError(f"a Gaussian prior has width {width}")
    return Prior(
        lower,
        upper,
        f"Gaussian ({centre:g} ± {width:g})",
        lambda x: width * math.sqrt(math.pi / 2) * _erf((x - centre) / (width * math.sqrt(2))),
    )


def exponential(scale: float, lower: float, upper: float) -> Prior:
    return Prior(
        max(lower, 0.0), upper, f"exponential (scale {scale:g})", lambda x: -scale * np.exp(-x / scale)
    )
