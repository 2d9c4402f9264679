"""Arithmetic on curves L(Σ) with their errors: sums over models, R functions and floors."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nuodds.chains.average_result import Crossing, RelativeBelief
from nuodds.chains.priors import Prior
from nuodds.mass_likelihood import Shape, Tabulated
from nuodds.results import Array, curve

_LEVELS = (-1, -3)
# A curve's end does not end the sum if its share there is below this.
_NEGLIGIBLE = math.log(1e-4)
_NODES = 300


class Grid(NamedTuple):
    sums: Array
    ln: Array
    modes: Array

    @classmethod
    def of(cls, shape: Shape) -> "Grid":
        if not isinstance(shape, Tabulated):
            sums = np.r_[0, np.geomspace(1e-3, 10, 600)]
            return cls(sums, shape.ln(sums), np.zeros((0, len(sums))))
        return cls(
            np.array(shape.sums),
            np.array(shape.ln_likelihood),
            np.reshape(shape.deviations, (-1, len(shape.sums))),
        )

    def at(self, sums: Array) -> "Grid":
        modes = np.reshape([np.interp(sums, self.sums, mode) for mode in self.modes], (-1, len(sums)))
        return Grid(sums, np.interp(sums, self.sums, self.ln, left=-np.inf, right=-np.inf), modes)


class Posterior(NamedTuple):
    """prior × L above a floor."""

    edges: Array
    shares: Array
    ln_integral: float
    mean_modes: Array
    """How each mode moves `ln_integral`."""


def posterior_above(grid: Grid, prior: Prior, floor: float) -> Posterior | None:
    lower, upper = max(floor, prior.lower, grid.sums[0]), min(prior.upper, grid.sums[-1])
    if lower >= upper:
        return None
    coarse = np.r_[lower, grid.sums[(grid.sums > lower) & (grid.sums < upper)], upper]
    edges = np.interp(np.arange(4 * len(coarse) - 3) / 4, np.arange(len(coarse)), coarse)
    middle = grid.at((edges[1:] + edges[:-1]) / 2)
    with np.errstate(divide="ignore"):
        masses = np.nan_to_num(np.diff(prior.integral(edges)), posinf=0) * np.exp(middle.ln - middle.ln.max())
    if not masses.sum() > 0:
        return None
    shares = masses / masses.sum()
    return Posterior(edges, shares, math.log(masses.sum()) + middle.ln.max(), middle.modes @ shares)


def weighted_sum(grids: Sequence[Grid], ln_weights: Array, errors: Array) -> Grid:
    """Σ weight × L where every term is known, with modes from each curve's own and from each weight's error."""
    peaks = np.array([grid.ln.max() for grid in grids]) + ln_weights

    def edge(side: int) -> float:
        ends = np.array([grid.sums[side] for grid in grids]) * (1 if side else -1)
        matters = np.array([grid.ln[side] for grid in grids]) + ln_weights > peaks.max() + _NEGLIGIBLE
        return float(ends[matters].min() if matters.any() else ends.max()) * (1 if side else -1)

    lower, upper = edge(0), edge(-1)
    everywhere = np.unique(np.concatenate([grid.sums for grid in grids]))
    sums = np.r_[everywhere[:: -(-len(everywhere) // _NODES)], grids[int(peaks.argmax())].sums, lower, upper]
    sums = np.unique(sums[(sums >= lower) & (sums <= upper)])
    terms = [grid.at(sums) for grid in grids]
    ln_terms = np.array([term.ln for term in terms]) + ln_weights[:, None]
    ln = np.logaddexp.reduce(ln_terms)
    known = np.isfinite(ln)
    shares = np.exp(ln_terms[:, known] - ln[known])
    own = [term.modes[:, known] * share for term, share in zip(terms, shares, strict=True)]
    return Grid(sums[known], ln[known], np.concatenate([*own, errors[:, None] * shares]))


def relative_belief(grid: Grid) -> RelativeBelief:
    """R = L(Σ)/L(0), or relative to the least Σ at which L is known."""
    reference = max(float(grid.sums[0]), 0.0)
    grid = grid.at(np.r_[reference, grid.sums[grid.sums > reference]])
    ln, errors = grid.ln - grid.ln[0], np.linalg.norm(grid.modes - grid.modes[:, :1], axis=0)
    crossings = []
    for level in _LEVELS:
        last = int(np.flatnonzero(ln >= level)[-1])
        if last == len(ln) - 1:
            crossings.append(Crossing(ln_ratio=level, sum=None, error=None))
            continue
        slope = (ln[last + 1] - ln[last]) / (grid.sums[last + 1] - grid.sums[last])
        total = float(grid.sums[last] + (level - ln[last]) / slope)
        crossings.append(
            Crossing(ln_ratio=level, sum=total, error=float(np.interp(total, grid.sums, errors) / -slope))
        )
    shown = np.linspace(reference, grid.sums[np.flatnonzero(ln > -8)[-1]], 121)
    ratio = np.exp(np.minimum(np.interp(shown, grid.sums, ln), 700))
    return RelativeBelief(reference=reference, ratio=curve(shown, ratio), crossings=tuple(crossings))
