"""One parameter's posterior, summed over models, some of which may fix it."""

import math
from collections.abc import Sequence

import numpy as np

from nuodds.chains.average_result import Constraint
from nuodds.chains.statistics import smoothed_density, weighted_picks
from nuodds.results import Array, Curve, curve, weighted_quantiles

_BINS = 4096
_DRAWN_BINS = 128
_LEVELS = {
    "median": 0.5,
    "lower": 0.025,
    "upper": 0.975,
    "upper_limit": 0.95,
    "lower_limit": 0.05,
    "lower_68": 0.158655,
    "upper_68": 0.841345,
}
# A posterior whose mean is within so many sd of a wall is quoted as a limit. A half-Gaussian has 1.3.
_NEAR_WALL = 2.0

Bounds = tuple[float, float]


def constraint(values: Array, weights: Array, bounds: Bounds) -> Constraint:
    mean = np.average(values, weights=weights)
    sd = math.sqrt(np.average((values - mean) ** 2, weights=weights))
    return _constraint(mean, sd, weighted_quantiles(values, weights, tuple(_LEVELS.values())), bounds)


def binned_constraint(edges: Array, shares: Array) -> Constraint:
    middles = (edges[1:] + edges[:-1]) / 2
    sd = math.sqrt(shares @ (middles - shares @ middles) ** 2)
    quantiles = np.interp(list(_LEVELS.values()), np.r_[0, np.cumsum(shares)], edges)
    return _constraint(shares @ middles, sd, quantiles, (edges[0], math.inf))


def _constraint(mean: float, sd: float, quantiles: Array, bounds: Bounds, **more: float) -> Constraint:
    below, above = mean - bounds[0], bounds[1] - mean
    one_sided = min(below, above) < _NEAR_WALL * sd
    return Constraint(
        mean=float(mean),
        sd=sd,
        quoted_as=("upper limit" if below < above else "lower limit") if one_sided else "interval",
        **dict(zip(_LEVELS, quantiles.tolist(), strict=True)),
        **more,
    )


class Mixture:
    """Each component is weighted samples, or the value at which the model fixes the parameter."""

    def __init__(self, components: Sequence[tuple[Array, Array] | float], probabilities: Array) -> None:
        self._probabilities = probabilities
        self._fixed = {i: c for i, c in enumerate(components) if not isinstance(c, tuple)}
        free = {i: c for i, c in enumerate(components) if isinstance(c, tuple)}
        self._means, self._variances = np.zeros((2, len(components)))
        self._means[list(self._fixed)] = list(self._fixed.values())
        histograms = {}
        for i, (values, weights) in free.items():
            self._means[i] = mean = weights @ values
            self._variances[i] = weights @ (values - mean) ** 2
            # Nested samples reach the prior's edges with no weight, and would waste the bins.
            least, most = np.quantile(values[weighted_picks(weights, 500)], [0.01, 0.99])
            reach = 3 * (most - least) or math.inf
            lower, upper = max(values.min(), least - reach), min(values.max(), most + reach)
            bins = np.clip((values - lower) * (_BINS / (upper - lower)), 0, _BINS - 1).astype(int)
            below = np.r_[0, np.cumsum(np.bincount(bins, weights, _BINS))]
            histograms[i] = np.linspace(lower, upper, _BINS + 1), below
        steps = np.array(list(self._fixed.values()), float)
        self._grid = np.unique(np.concatenate([*(edges for edges, _ in histograms.values())]))
        self._grid = self._grid[np.linspace(0, len(self._grid) - 1, _BINS + 1).astype(int)]
        self._grid = np.unique(np.r_[self._grid, steps, np.nextafter(steps, -np.inf)])
        self._below = np.array(
            [
                np.interp(self._grid, *histograms[i]) if i in free else self._grid >= self._fixed[i]
                for i in range(len(components))
            ],
            float,
        )

    @property
    def point_masses(self) -> tuple[tuple[float, float], ...]:
        masses: dict[float, float] = {}
        for i, value in self._fixed.items():
            masses[value] = masses.get(value, 0) + float(self._probabilities[i])
        return tuple(masses.items())

    def constraint(self, bounds: Bounds, drawn_probabilities: Array, effective: Array) -> Constraint:
        """The limit's error is its scatter over the drawn model probabilities, and the samples' noise."""
        p = self._probabilities
        mean = float(p @ self._means)
        sd = math.sqrt(p @ (self._variances + (self._means - mean) ** 2))
        quantiles = self._quantiles(p @ self._below, np.array(list(_LEVELS.values())))
        limit = quantiles[list(_LEVELS).index("upper_limit")]
        below = np.array([np.interp(limit, self._grid, row) for row in self._below])
        noise = math.sqrt(p**2 @ np.maximum(below * (1 - below) / effective, 0))
        shifted = self._quantiles(p @ self._below, 0.95 + np.array([-noise, noise]))
        scatter = np.std([np.interp(0.95, row, self._grid) for row in drawn_probabilities @ self._below])
        error = math.hypot(scatter, (shifted[1] - shifted[0]) / 2)
        mean_error = math.sqrt(
            np.var(drawn_probabilities @ self._means) + p**2 @ (self._variances / effective)
        )
        return _constraint(mean, sd, quantiles, bounds, upper_limit_error=error, mean_error=mean_error)

    def curves(self, effective: Array) -> tuple[Curve, dict[int, Curve]]:
        """The density of the sum, without its point masses, and that of each model in which it is free."""
        own = {}
        for i in sorted(set(range(len(self._below))) - set(self._fixed)):
            lower, upper = self._quantiles(self._below[i], np.array([1e-4, 0.9995]))
            edges = np.linspace(lower, upper, _DRAWN_BINS + 1)
            own[i] = smoothed_density(
                edges, np.diff(np.interp(edges, self._grid, self._below[i])), effective[i]
            )
        grid = np.unique(np.concatenate([x for x, _ in own.values()]))
        grid = grid[np.linspace(0, len(grid) - 1, min(len(grid), 3 * _DRAWN_BINS)).astype(int)]
        total = np.zeros(len(grid))
        for i, (x, y) in own.items():
            # Models that share a wall start a hair apart, which must not show as a drop to zero.
            step = x[1] - x[0]
            total += (
                self._probabilities[i]
                * np.interp(grid, x, y)
                * ((grid > x[0] - step) & (grid < x[-1] + step))
            )
        return curve(grid, total), {i: curve(*own[i]) for i in own}

    def _quantiles(self, below: Array, levels: Array) -> Array:
        right = np.clip(np.searchsorted(below, levels), 1, len(below) - 1)
        rise = np.maximum(below[right] - below[right - 1], 1e-300)
        shortfall = np.clip((below[right] - levels) / rise, 0, 1)
        widths = self._grid[right] - self._grid[right - 1]
        # Within a step, the quantile is the fixed value itself.
        is_step = widths <= 2 * np.spacing(abs(self._grid[right]))
        return self._grid[right] - np.where(is_step, 0, shortfall * widths)
