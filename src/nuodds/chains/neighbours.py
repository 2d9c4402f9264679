"""ln Z from the distance to each sample's nearest neighbour (Heavens et al. 2017)."""

import math

import numpy as np

from nuodds.chains.reciprocal import whitening
from nuodds.results import Array

_MOST_CENTRES = 5000


def neighbour_evidence(points: Array, ln_p: Array, weights: Array) -> tuple[float, float]:
    """ln Z = ln[W/(N+1) Σ V p/w], with V the whitened ball that reaches the neighbour; and its Poisson error."""
    from scipy.spatial import KDTree

    # A repeated row would be at no distance from itself.
    points, first, copies = np.unique(points, axis=0, return_index=True, return_inverse=True)
    ln_p, weights = ln_p[first], np.bincount(copies.ravel(), weights)
    count, dimensions = points.shape
    mean, factor = whitening(points, weights)
    white = (points - mean) @ np.linalg.inv(factor).T
    centres = np.arange(0, count, -(-count // _MOST_CENTRES))
    distances = KDTree(white).query(white[centres], k=2)[0][:, 1]
    ln_ball = (
        dimensions / 2 * math.log(math.pi) - math.lgamma(1 + dimensions / 2) + np.log(np.diag(factor)).sum()
    )
    ln_terms = ln_ball + dimensions * np.log(distances) + ln_p[centres] - np.log(weights[centres])
    ln_mean = np.logaddexp.reduce(ln_terms) - math.log(len(centres))
    return float(ln_mean + math.log(weights.sum() * count / (count + 1))), len(centres) ** -0.5
