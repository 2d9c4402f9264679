"""One quantity's posterior from weighted draws: its summary, density and highest-density regions."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nuodds.ordering.gauss import trapezoid_weights
from nuodds.results import Array, Curve, Summary, curve, finite

_BINS = 120
_TAIL = 2e-4

Region = tuple[tuple[float, float], ...]


@dataclass(frozen=True, eq=False)
class Distribution:
    values: Array
    """Increasing."""
    weights: Array
    """They sum to 1."""

    @classmethod
    def of(cls, values: Array, weights: Array) -> "Distribution":
        order = np.argsort(values)
        return cls(values[order], weights[order])

    @classmethod
    def mixture(cls, parts: Iterable[tuple[float, "Distribution"]]) -> "Distribution":
        kept = [(share, part) for share, part in parts if share > 0]
        values = np.concatenate([part.values for _, part in kept])
        weights = np.concatenate([share * part.weights for share, part in kept])
        # A stable sort only merges runs that are in order already.
        order = np.argsort(values, kind="stable")
        return cls(values[order], weights[order] / weights.sum())

    @cached_property
    def _below(self) -> Array:
        return np.cumsum(self.weights) - self.weights / 2

    def quantiles(self, levels: Array | tuple[float, ...]) -> Array:
        return np.interp(levels, self._below, self.values)

    def below(self, values: Array) -> Array:
        return np.interp(values, self.values, self._below)

    def thinned(self, size: int = 4096) -> "Distribution":
        """Nearly the same distribution in fewer, equally weighted values."""
        return Distribution(self.quantiles((np.arange(size) + 0.5) / size), np.full(size, 1 / size))

    def summary(self) -> Summary:
        mean = float(self.weights @ self.values)
        sd = math.sqrt(self.weights @ (self.values - mean) ** 2)
        median, lower, upper, limit = map(finite, self.quantiles((0.5, 0.025, 0.975, 0.95)))
        return Summary(mean=finite(mean), sd=sd, median=median, lower=lower, upper=upper, upper_limit=limit)

    def edges(self, bins: int = _BINS) -> Array:
        """Bins halfway between equal widths and equal shares, which resolve both a spike and a long tail."""
        levels = np.linspace(_TAIL, 1 - _TAIL, 2000)
        values = self.quantiles(levels)
        values += 1e-9 * np.abs(values) * levels
        span = values[-1] - values[0]
        position = levels + (values - values[0]) / span
        return np.interp(np.linspace(position[0], position[-1], bins + 1), position, values)

    @cached_property
    def _histogram(self) -> tuple[Array, Array]:
        edges = self.edges()
        return edges, np.diff(self.below(edges)) / np.maximum(np.diff(edges), 1e-300)

    def density(self) -> Curve:
        edges, density = self._histogram
        # The mean over the two bins at each edge, so that the straight lines between edges keep the area.
        shares = np.convolve(density * np.diff(edges), [0.5, 0.5])
        return curve(edges, rounded(shares / trapezoid_weights(edges)))

    def region(self, probability: float) -> Region:
        """The shortest set of intervals that holds this probability."""
        edges, density = self._histogram
        cells = np.interp(np.linspace(0, _BINS, 20 * _BINS + 1), np.arange(_BINS + 1), edges)
        shares = np.diff(self.below(cells))
        cells[[0, -1]] = self.values[[0, -1]]

        def highest(density: Array) -> Array:
            heights = np.interp((cells[1:] + cells[:-1]) / 2, (edges[1:] + edges[:-1]) / 2, density)
            order = np.argsort(-heights, kind="stable")
            inside = np.zeros(len(order), dtype=bool)
            inside[order[: np.searchsorted(np.cumsum(shares[order]), probability) + 1]] = True
            ends = np.flatnonzero(np.diff(inside, prepend=False, append=False))
            # A gap that holds less than a bin's worth lies wherever noise puts it on a flat stretch.
            gaps = ends[1:-1].reshape(-1, 2)
            gaps = gaps[np.add.reduceat(shares, ends[1:-1])[::2] > 1 / _BINS] if len(gaps) else gaps
            return np.r_[ends[0], gaps.ravel(), ends[-1]].reshape(-1, 2)

        # Noise breaks a flat stretch into pieces, so smooth wherever that changes no more than noise could.
        noise = 3 * math.sqrt(_BINS * (self.weights @ self.weights))
        runs = highest(density)
        for bins in (1, 2, 4, 8):
            if len(runs) == 1:
                break
            kernel = np.exp(-0.5 * (np.subtract.outer(np.arange(_BINS), np.arange(_BINS)) / bins) ** 2)
            kernel *= np.abs(np.subtract.outer(density, density)) <= 2 * noise * density[:, None]
            runs = min(runs, highest(kernel @ density / kernel.sum(axis=1)), key=len)
        return tuple((float(cells[start]), float(cells[stop])) for start, stop in runs)


def rounded(values: Array) -> Array:
    """To four digits, which is all that a density from draws has, and keeps stored results small."""
    return np.array([float(f"{value:.4g}") for value in values.ravel().tolist()]).reshape(values.shape)
