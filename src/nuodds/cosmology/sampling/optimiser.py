"""Newton's method with finite differences, for several problems at once and in few, large evaluations."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from nuodds.cosmology.sampling.space import Space
from nuodds.results import Array

_STEP = 0.2
_LINE = np.array([0.0, 0.004, 0.02, 0.08, 0.25, 0.55, 1.0, 1.6])
_MOST_ITERATIONS = 80


@dataclass(frozen=True)
class Peak:
    """The maximum of each problem, in logit coordinates."""

    logit: Array
    """(problem, parameter)."""
    axes: Array
    """(problem, parameter, direction): the columns span one standard deviation."""
    shortfall: Array
    """How much higher the function is still expected to go."""


def maximise(
    function: Callable[[Array], Array],
    space: Space,
    *,
    problems: int = 1,
    barrier: float = 1.0,
    tolerance: float = 0.05,
    start: Peak | None = None,
) -> Peak:
    """Maximise `function`, which takes (parameter, problem, trial) to (problem, trial).

    `barrier` times the logit's ln Jacobian is added: 1 gives the mode of the density in those coordinates, and a
    small value the function's own maximum, even on a wall.
    """
    count = len(space.low)
    if start is None:
        margin = np.minimum(space.step, (space.high - space.low) / 4)
        values = np.clip(space.start, space.low + margin, space.high - margin)
        logit = np.clip(space.to_logit(values[:, None]).T, -6, 6)
        widths = space.step * (1 / (values - space.low) + 1 / (space.high - values))
        start = Peak(logit, np.diag(np.minimum(widths, 1))[None], np.zeros(1))
    logit = np.broadcast_to(start.logit, (problems, count)).copy()
    axes = np.broadcast_to(start.axes, (problems, count, count))

    def height(points: Array) -> Array:
        values, ln_jacobian = space.from_logit(points.transpose(1, 0, 2))
        return np.nan_to_num(function(values) + barrier * ln_jacobian, nan=-1e30, neginf=-1e30)

    unit = np.eye(count)
    first, second = np.array(list(combinations(range(count), 2)), dtype=int).reshape(-1, 2).T
    stencil = _STEP * np.hstack([np.zeros((count, 1)), unit, -unit, unit[:, first] + unit[:, second]])
    shortfall = np.full(problems, np.inf)
    for iteration in range(_MOST_ITERATIONS):
        heights = height(logit[:, :, None] + axes @ stencil)
        up, down, across = np.split(heights[:, 1:] - heights[:, :1], [count, 2 * count], axis=1)
        curvature = -(up + down)[:, :, None] * unit
        curvature[:, first, second] = curvature[:, second, first] = up[:, first] + up[:, second] - across
        strengths, directions = np.linalg.eigh(curvature / _STEP**2)
        # Flat or upturned directions widen step by step, and never past what the box can hold.
        rescale = directions / np.sqrt(np.maximum(np.abs(strengths), 0.04))[:, None, :]
        rescale /= np.maximum(np.linalg.norm(axes @ rescale, axis=1, keepdims=True) / 2.5, 1)
        slope = np.einsum("pi,pij->pj", (up - down) / (2 * _STEP), rescale)
        axes = axes @ rescale
        move = np.einsum("pij,pj->pi", axes, slope)
        move /= np.maximum(np.abs(move).max(axis=1, keepdims=True) / 2, 1)
        trials = height(logit[:, :, None] + move[:, :, None] * _LINE)
        logit += move * _LINE[trials.argmax(axis=1)][:, None]
        shortfall = trials.max(axis=1) - trials[:, 0]
        if iteration and shortfall.max() < tolerance:
            break
    return Peak(logit, axes, shortfall)
