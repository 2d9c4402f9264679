"""Quadrature rules and sums in logarithms, without the cost of importing SciPy."""

import math
from functools import cache

import numpy as np

from nuodds.results import Array


def _erfc(values: Array) -> Array:
    return np.fromiter(map(math.erfc, values.tolist()), float, len(values))


def ln_sum(terms: Array, axis: int | tuple[int, ...] | None = None) -> Array:
    """ln Σ exp(terms), which is −∞ where every term is."""
    top = terms.max(axis=axis, keepdims=True)
    peak = np.maximum(top, -1e300)
    # Exponentials that underflow are slow, and add nothing.
    shifted = terms - peak
    np.exp(np.maximum(shifted, -100, out=shifted), out=shifted)
    return np.log(shifted.sum(axis=axis)) + top.squeeze(axis=axis)


def ln_normal_mass(lower: Array, upper: Array) -> Array:
    """ln[Φ(upper) − Φ(lower)], right however far out in a tail the interval lies."""
    near, far = np.maximum(lower, -upper), np.maximum(upper, -lower)
    result = np.zeros(near.shape)
    direct, remote = (near > -7) & (near <= 30), near > 30
    result[direct] = np.log((_erfc(near[direct] / math.sqrt(2)) - _erfc(far[direct] / math.sqrt(2))) / 2)
    if not remote.any():
        return result
    z, width = near[remote], far[remote] - near[remote]
    mills = np.log(1 / z - z**-3 + 3 * z**-5) + np.log(-np.expm1(-width * (z + width / 2)))
    result[remote] = mills - (z**2 + math.log(2 * math.pi)) / 2
    return result


@cache
def _legendre(order: int) -> tuple[Array, Array]:
    degree = np.arange(1, order)
    nodes, vectors = np.linalg.eigh(np.diag(degree / np.sqrt(4 * degree**2 - 1), -1))
    return (nodes + 1) / 2, vectors[0] ** 2


def legendre_panels(edges: Array, order: int) -> tuple[Array, Array]:
    """Gauss–Legendre nodes and weights, one row for each panel between `edges`."""
    nodes, weights = _legendre(order)
    widths = (edges[1:] - edges[:-1])[:, None]
    return edges[:-1, None] + widths * nodes, widths * weights


@cache
def hermite(order: int) -> tuple[Array, Array]:
    """Nodes and weights for the mean over a standard normal variable."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(order)
    return nodes, weights / weights.sum()


@cache
def chebyshev(degree: int) -> tuple[Array, Array]:
    """Chebyshev points on [0, 1], ends included, and the matrix from values there to coefficients."""
    angles = np.linspace(np.pi, 0, degree + 1)
    return (np.cos(angles) + 1) / 2, np.linalg.inv(np.cos(np.outer(angles, np.arange(degree + 1))))


@cache
def clenshaw_curtis(degree: int) -> Array:
    """Weights on [0, 1] at the points of `chebyshev`."""
    moments = np.zeros(degree + 1)
    moments[::2] = 1 / (1 - np.arange(0, degree + 1, 2) ** 2)
    return moments @ chebyshev(degree)[1]


def even_edges(lower: float, upper: float, step: float) -> Array:
    """Edges of equal panels no wider than `step`."""
    count = max(1, math.ceil((upper - lower) / step))
    return lower + (upper - lower) / count * np.arange(count + 1)


def trapezoid_weights(points: Array) -> Array:
    return np.convolve(np.diff(points), [0.5, 0.5])
