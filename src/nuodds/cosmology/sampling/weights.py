"""Diagnostics and tempering of importance weights."""

import numpy as np

from nuodds.results import Array


def normalised(ln_weights: Array) -> Array:
    weights = np.exp(ln_weights - ln_weights.max())
    return weights / weights.sum()


def effective_size(weights: Array) -> float:
    return float(weights.sum() ** 2 / (weights @ weights))


def ln_mean_exp(ln_values: Array) -> float:
    top = ln_values.max()
    return float(top + np.log(np.mean(np.exp(ln_values - top)))) if top > -np.inf else -np.inf


def resample(weights: Array, count: int, rng: np.random.Generator) -> Array:
    """The indices of `count` equally weighted samples."""
    below = np.cumsum(weights)
    return np.searchsorted(below, below[-1] * rng.random(count), side="right")


def tempered(ln_weights: Array, share: float) -> Array:
    """The weights raised to the highest power, up to 1, that keeps this share of the samples effective."""
    power = 1.0
    wanted = share * np.isfinite(ln_weights).sum()
    while effective_size(weights := normalised(power * ln_weights)) < wanted:
        power *= 0.7
    return weights


def pareto_k(weights: Array) -> float:
    """The shape of a generalised Pareto fit to the largest weights (Vehtari et al. 2024).

    Above 0.7 their tail is too heavy for averages to be trusted. The estimator is Zhang and Stephens's (2009).
    """
    count = int(min(len(weights) / 5, 3 * np.sqrt(len(weights))))
    largest = np.sort(np.partition(weights, -count - 1)[-count - 1 :])
    excess = largest[1:] - largest[0] + 1e-12 * largest[-1]
    rates = 1 / excess[-1] + (1 - np.sqrt(40 / (np.arange(40) + 0.5))) / (3 * excess[count // 4])
    shapes = np.log1p(-rates[:, None] * excess).mean(axis=1)
    rate = normalised(count * (np.log(-rates / shapes) - shapes - 1)) @ rates
    return float(np.log1p(-rate * excess).mean())
