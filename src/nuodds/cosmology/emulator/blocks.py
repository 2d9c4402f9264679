"""The groups of outputs that each get their own components and polynomial."""

from functools import cache

import numpy as np

from nuodds.cosmology.parameters import Point
from nuodds.cosmology.theory import LMAX, SPECTRA
from nuodds.results import Array

FIRST_HIGH_ELL = 30
SPECTRAL_BLOCKS = ("high", "low", "potential")
BLOCKS = (*SPECTRAL_BLOCKS, "drag", "growth")
"""`drag` is ln r_d; `growth` is ln σ8 and then ln fσ8 at GROWTH_REDSHIFTS, for logA = 0."""


@cache
def positions(block: str) -> Array:
    """Where a spectral block lies in the flattened spectra."""
    index = np.arange(len(SPECTRA) * (LMAX + 1)).reshape(len(SPECTRA), -1)
    parts = {
        "high": index[:-1, FIRST_HIGH_ELL:],
        "low": index[:-1, 2:FIRST_HIGH_ELL],
        "potential": index[-1, 2:],
    }
    return parts[block].ravel()


def amplitude(block: str, point: Point) -> Array:
    """The known factor of a spectral block, which its polynomial leaves out."""
    if block == "high":
        return np.exp(point["logA"] - 2 * point["tau"] - 2.935)
    return np.exp(point["logA"] - 3.045) * (point["Alens"] if block == "potential" else 1)
