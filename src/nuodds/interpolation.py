"""Smooth interpolation of a coarse table of ln L or χ², with its uncertainty."""

import numpy as np

from nuodds.results import Array

_MOST_PIECES = 64
_MOST_POINTS = 8000


def refined(x: Array, y: Array, tolerance: float = 1e-4) -> tuple[Array, Array, Array]:
    """A finer grid, on which straight lines are within `tolerance` of a smooth curve; y; and y's error.

    Each interval takes the mean curvature of the parabolas through its left and its right neighbour, which is
    exact for a Gaussian likelihood. Half their difference is the error. The curvature is limited where the
    two disagree, so that a step or a kink causes no overshoot.
    """
    if len(x) < 3:
        return x, y, np.zeros_like(y)
    steps = np.diff(x)
    slopes = np.diff(y) / steps
    at_nodes = np.diff(slopes) / (steps[1:] + steps[:-1])
    if len(at_nodes) == 1:
        curvature, doubt = np.repeat(at_nodes, 2), np.repeat(abs(at_nodes) / 2, 2)
    else:
        padded = np.concatenate([at_nodes[1:2], at_nodes, at_nodes[-2:-1]])
        left, right = padded[:-1], padded[1:]
        most = np.where(left * right > 0, 2 * np.minimum(abs(left), abs(right)), 0.0)
        curvature, doubt = np.clip((left + right) / 2, -most, most), abs(left - right) / 2
        doubt[[0, -1]] *= 2  # The end intervals borrow both parabolas from one side.

    wanted = np.ceil(steps * np.sqrt(np.maximum(abs(curvature), doubt) / (4 * tolerance)))
    pieces = np.clip(wanted, 1, np.clip(_MOST_POINTS // len(steps), 1, _MOST_PIECES)).astype(int)
    interval = np.repeat(np.arange(len(steps)), pieces)
    position = np.arange(len(interval)) - (np.cumsum(pieces) - pieces)[interval]
    offset = position * (steps / pieces)[interval]
    bow = offset * (steps[interval] - offset)
    return (
        np.append(x[interval] + offset, x[-1]),
        np.append(y[interval] + slopes[interval] * offset - curvature[interval] * bow, y[-1]),
        np.append(doubt[interval] * bow, 0.0),
    )
