"""Weights and evidence from the dead points of a nested-sampling run (Skilling 2006)."""

import numpy as np

from nuodds.chains.run import Evidence
from nuodds.results import Array


def live_counts(ln_likelihood: Array, births: Array) -> Array:
    """How many points were alive as each died, for increasing `ln_likelihood`."""
    born = np.searchsorted(np.sort(births), ln_likelihood)
    return np.maximum(born - np.arange(len(births)), 1)


def weigh(ln_likelihood: Array, alive: Array) -> tuple[Array, Evidence]:
    """Posterior weights and ln Z for points in increasing `ln_likelihood`.

    Each death shrinks ln X by 1/n ± 1/n. The error sums those shrinkages, each times ∂ln Z/∂ln t: the
    posterior mass inside that contour less L X / Z.
    """
    ln_volume = np.cumsum(-np.log1p(1 / alive))
    before, after = np.r_[0.0, ln_volume[:-1]], np.r_[ln_volume[1:], -np.inf]
    ln_weights = ln_likelihood + before + np.log1p(-np.exp(after - before)) - np.log(2)
    ln_evidence = np.logaddexp.reduce(ln_weights)
    weights = np.exp(ln_weights - ln_evidence)
    influence = 1 - np.cumsum(weights) - np.exp(ln_likelihood + ln_volume - ln_evidence)
    error = np.sqrt(np.sum((influence / alive) ** 2))
    return weights, Evidence(
        float(ln_evidence), float(error), "nested sampling's dead points", ("Skilling2006",)
    )
