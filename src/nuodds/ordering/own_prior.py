"""A user's own prior, given as a Python function."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from inspect import signature
from typing import Any

import numpy as np

from nuodds.errors import InputError
from nuodds.ordering.prior_base import LightestPrior, MassesPrior, Prior
from nuodds.ordering.ridge import Spectra
from nuodds.results import Array

Density = Callable[..., Any]


@dataclass(frozen=True)
class OwnLightestPrior(LightestPrior):
    """`density(lightest)`, normalised here within each ordering."""

    density: Density

    def ln_density(self, spectra: Spectra) -> Array:
        norm = np.interp(np.log(self.support.top(spectra.large)), *self._cumulative)
        if not np.all(norm > 0):
            raise InputError(f"The prior is zero for every mass from {self.support}. Set another mass range.")
        return _ln_of(self.density, spectra.lightest) - np.log(norm)

    @cached_property
    def _cumulative(self) -> tuple[Array, Array]:
        edges = np.linspace(np.log(self.support.least), np.log(self.support.upper), 50_001)
        middles = (edges[1:] + edges[:-1]) / 2
        shares = np.exp(_ln_of(self.density, np.exp(middles)) + middles) * np.diff(edges)
        return edges, np.concatenate([[0], np.cumsum(shares)])

    @cached_property
    def breaks(self) -> tuple[float, ...]:
        # Panels at its quantiles, so that no narrow peak falls between nodes.
        edges, below = self._cumulative
        levels = np.array([1e-4, 0.02, 0.16, 0.5, 0.84, 0.98, 1 - 1e-4]) * below[-1]
        return tuple(np.exp(edges[np.searchsorted(below, levels)]))


@dataclass(frozen=True)
class OwnMassesPrior(Prior):
    """`density(lightest, middle, heaviest)`. Both orderings share its norm, which cancels in every result."""

    density: Density

    default_range = MassesPrior.default_range

    def ln_density(self, spectra: Spectra) -> Array:
        return _ln_of(self.density, *spectra.ascending) + spectra.ln_jacobian


def own_prior_class(density: Density) -> type[OwnLightestPrior | OwnMassesPrior]:
    required = [
        parameter
        for parameter in signature(density).parameters.values()
        if parameter.default is parameter.empty
        and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]
    if len(required) not in (1, 3):
        raise InputError(
            "A prior function takes the lightest mass, or the lightest, middle and heaviest masses, "
            f"but this one takes {len(required)} arguments."
        )
    return OwnLightestPrior if len(required) == 1 else OwnMassesPrior


def _ln_of(density: Density, *masses: Array) -> Array:
    try:
        values = np.asarray(density(*masses), dtype=float)
    except (TypeError, ValueError):
        # Written for single numbers, with `math` or `if`.
        values = np.vectorize(density, otypes=[float])(*masses)
    if not np.all(np.isfinite(values) & (values >= 0)):
        raise InputError("The prior function gave a negative, infinite or NaN value. Return a density.")
    with np.errstate(divide="ignore"):
        return np.log(values)
