"""The importance sampler's proposal: q(mass) q(awkward parameters | mass) q(the rest | both).

The posterior's curved degeneracies all run along the mass and the extensions. Given those, the ΛCDM parameters
are very nearly Gaussian about a quadratic trend.
"""

from dataclasses import dataclass

import numpy as np

from nuodds.cosmology.sampling.mixture import Mixture, fit_mixture
from nuodds.cosmology.sampling.space import MassAxis, Space
from nuodds.results import Array

_FALL_FROM_PEAK = 10.0
_FALL_FROM_INVERTED_FLOOR = 8.0
_PAST_BOTH_FLOORS = 0.102


class MassProposal:
    """Mostly the posterior of the mass, and partly flat from its floor to far into the tail."""

    def __init__(self, axis: MassAxis, ln_likelihood: Array, reach: float) -> None:
        self.axis, self.ln_likelihood = axis, ln_likelihood
        centres, widths = axis.centres, np.diff(axis.edges)
        ln_posterior = ln_likelihood + axis.ln_prior(centres)
        heavy = axis.total(centres) > _PAST_BOTH_FLOORS
        needed = (
            (ln_likelihood > ln_likelihood.max() - _FALL_FROM_PEAK)
            | (ln_likelihood > np.max(ln_likelihood[heavy], initial=-np.inf) - _FALL_FROM_INVERTED_FLOOR)
            | (ln_posterior + np.log(widths) > np.max(ln_posterior + np.log(widths)) - _FALL_FROM_PEAK)
        )
        wanted = int(np.flatnonzero(needed)[-1]) + 1
        self.cells = min(wanted, max(int(np.searchsorted(axis.edges, reach)), 8))
        self.complete = self.cells == wanted
        """Whether the tail is covered, or has still to be explored."""
        self.top = float(axis.edges[self.cells])
        widths, ln_posterior = widths[: self.cells], ln_posterior[: self.cells]
        posterior = widths * np.exp(ln_posterior - max(ln_posterior.max(), -1e300)) + 1e-300 * widths
        self._posterior, self._flat, self.widths = posterior / posterior.sum(), widths / widths.sum(), widths

    def chances(self, flat_share: float) -> Array:
        """Of each cell."""
        return (1 - flat_share) * self._posterior + flat_share * self._flat

    def draw(self, rng: np.random.Generator, size: int, flat_share: float) -> tuple[Array, Array]:
        """Masses in increasing cells, and those cells."""
        cell = np.repeat(np.arange(self.cells), rng.multinomial(size, self.chances(flat_share)))
        return self.axis.edges[cell] + self.widths[cell] * rng.random(size), cell


@dataclass(frozen=True)
class _Trend:
    """A polynomial regression, which goes on as a straight line past the range that it was fitted on."""

    centre: Array
    scale: Array
    limits: tuple[Array, Array]
    quadratic: bool
    coefficients: Array

    @classmethod
    def fit(cls, inputs: Array, outputs: Array, weights: Array) -> "_Trend":
        weights = weights / weights.sum()
        centre = inputs @ weights
        scale = np.sqrt((inputs - centre[:, None]) ** 2 @ weights) + 1e-300
        counted = inputs[:, weights > 0.05 / len(weights)]
        limits = (counted.min(axis=1, keepdims=True), counted.max(axis=1, keepdims=True))
        quadratic = 1 / np.sum(weights**2) > 6 * (len(inputs) + 2) ** 2
        terms = cls(centre, scale, limits, quadratic, np.empty(0))._terms(inputs)
        weighted = terms * weights
        gram = weighted @ terms.T + np.diag(np.arange(len(terms)) > 0) * 1e-7
        return cls(centre, scale, limits, quadratic, np.linalg.solve(gram, weighted @ outputs.T).T)

    def __call__(self, inputs: Array) -> Array:
        return self.coefficients @ self._terms(inputs)

    def _terms(self, inputs: Array) -> Array:
        terms = [np.ones((1, inputs.shape[1])), (inputs - self.centre[:, None]) / self.scale[:, None]]
        if self.quadratic:
            held = (np.clip(inputs, *self.limits) - self.centre[:, None]) / self.scale[:, None]
            terms += [held[row] * held[row:] for row in range(len(held))] + [held[:1] * held[:1] * held[:1]]
        return np.vstack(terms)


class Conditional:
    """The other parameters given Σ, fitted to weighted samples. `sums` has no rows where Σ is fixed."""

    def __init__(
        self, space: Space, sums: Array, values: Array, weights: Array, rng: np.random.Generator
    ) -> None:
        self.space = space
        awkward, rest = values[: space.awkward], values[space.awkward :]
        unit = space.to_unit(awkward)
        self._awkward = _fit_part(
            sums, unit, weights, min(2 + 2 * space.awkward + 2 * len(space.caps), 8), rng
        )
        self._rest = _fit_part(self._givens(sums, awkward, unit), rest, weights, 1, rng)

    def draw(self, sums: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """Values and ln of their density, which is +∞ for those that fall outside the box."""
        unit, ln_awkward = _draw_part(self._awkward, sums, rng)
        awkward, ln_jacobian = self.space.from_unit(unit)
        rest, ln_rest = _draw_part(self._rest, self._givens(sums, awkward, unit), rng)
        values = np.vstack([awkward, rest])
        return values, np.where(self.space.contains(values), ln_awkward - ln_jacobian + ln_rest, np.inf)

    def _givens(self, sums: Array, awkward: Array, unit: Array) -> Array:
        # How close a capped parameter is to its cap is a physical quantity of its own.
        return np.vstack([sums, awkward, *(unit[row] for row in self.space.caps)])


_Part = tuple[_Trend, Mixture] | None


def _fit_part(
    givens: Array, values: Array, weights: Array, components: int, rng: np.random.Generator
) -> _Part:
    if not len(values):
        return None
    trend = _Trend.fit(givens, values, weights)
    return trend, fit_mixture(values - trend(givens), weights, components, rng)


def _draw_part(part: _Part, givens: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    size = givens.shape[1]
    if part is None:
        return np.empty((0, size)), np.zeros(size)
    trend, mixture = part
    scatter = mixture.draw(rng, size).take(rng.permutation(size), axis=1)
    return trend(givens) + scatter, mixture.ln_density(scatter)
