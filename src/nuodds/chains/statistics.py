"""Sampling errors of weighted, autocorrelated samples. Weights sum to one throughout."""

from collections.abc import Sequence

import numpy as np

from nuodds.results import Array

_LONGEST_SERIES = 1 << 14


def independent_size(weights: Array) -> float:
    """(Σw)²/Σw², the effective size if no sample knew of another."""
    return float(weights.sum() ** 2 / (weights @ weights))


def error_of_mean(values: Array, weights: Array, *, independent: bool) -> float:
    """With autocorrelation summed by Geyer's (1992) initial monotone sequence."""
    terms = weights * (values - weights @ values)
    alone = terms @ terms
    if independent or alone == 0:
        return float(np.sqrt(alone))
    # Adding up neighbours leaves the variance of the total as it is.
    terms = np.add.reduceat(terms, np.arange(0, len(terms), -(-len(terms) // _LONGEST_SERIES)))
    size = 1 << (2 * len(terms)).bit_length()
    lagged = np.fft.irfft(abs(np.fft.rfft(terms, size)) ** 2)[: len(terms) // 2 * 2]
    pairs = np.maximum(np.minimum.accumulate(lagged[::2] + lagged[1::2]), 0)
    return float(np.sqrt(max(2 * pairs.sum() - lagged[0], alone)))


def effective_size(values: Array, weights: Array, *, independent: bool) -> float:
    """How many independent samples would give the mean as well."""
    most = independent_size(weights)
    error = 0 if independent else error_of_mean(values, weights, independent=False)
    return min(float(weights @ (values - weights @ values) ** 2) / error**2, most) if error else most


def batch_numbers(count: int, effective: float, *, independent: bool) -> Array:
    """Each row's batch. Batches are long enough to be nearly independent, so their scatter is the error."""
    if independent:
        return np.arange(count) % min(count, 127)
    return np.arange(count) * int(np.clip(effective / 15, 12, 100)) // count


def r_minus_one(values: Array, weights: Array, lengths: Sequence[int]) -> float:
    """Gelman and Rubin's variance of the chains' means over their mean variance, for the worst column.

    Every chain is halved, which shows up a drift that they all share; a single chain is quartered.
    """
    pieces = 4 if len(lengths) == 1 else 2
    ends = np.cumsum(lengths)
    cuts = np.unique(
        [np.linspace(end - n, end, pieces + 1).astype(int) for end, n in zip(ends, lengths, strict=True)]
    )
    totals = np.add.reduceat(weights, cuts[:-1])
    used = totals > 0
    centred = values - weights @ values
    means, squares = (np.add.reduceat(weights[:, None] * centred**n, cuts[:-1])[used] for n in (1, 2))
    between = (means**2 / totals[used, None]).sum(axis=0)
    within = squares.sum(axis=0) - between
    varying = np.ptp(values, axis=0) > 0
    ratios = between[varying] / np.maximum(within[varying], 1e-12 * between[varying])
    return float(ratios.max(initial=0) * used.sum() / max(used.sum() - 1, 1))


def smooth_quantiles(values: Array, weights: Array, levels: Array) -> Array:
    """Quantiles that move continuously with the weights, for placing grids."""
    order = np.argsort(values)
    return np.interp(levels, np.cumsum(weights[order]), values[order])


def weighted_picks(weights: Array, count: int) -> Array:
    """Rows in proportion to their weights. An irrational offset keeps picks off the boundaries between rows."""
    return np.searchsorted(np.cumsum(weights), (np.arange(count) + 1 / np.pi) / count * weights.sum())


def smoothed_density(edges: Array, masses: Array, effective: float) -> tuple[Array, Array]:
    """A histogram as a curve to draw, by local straight lines, which do not sag at a wall."""
    centres, step = (edges[1:] + edges[:-1]) / 2, edges[1] - edges[0]
    spread = np.sqrt(np.cov(centres, aweights=masses, ddof=0))
    offsets = (centres - edges[:, None]) / max(spread * effective**-0.2, step)
    kernel = np.exp(-0.5 * offsets**2)
    total, first, second = ((kernel * offsets**n).sum(axis=1, keepdims=True) for n in range(3))
    smoother = kernel * (second - first * offsets) / (total * second - first**2)
    return edges, np.maximum(smoother @ masses / step, 0)
