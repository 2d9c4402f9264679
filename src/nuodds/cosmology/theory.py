"""What a likelihood may ask of a theory, be it the emulator or CAMB itself."""

from functools import lru_cache
from typing import Any, Protocol

import numpy as np

from nuodds.cosmology.parameters import Point
from nuodds.errors import InputError
from nuodds.results import Array

LMAX = 3000
SPECTRA = ("tt", "te", "ee", "bb", "pp")
"""For ℓ = 0 to LMAX: lensed D_ℓ in μK², and [L(L+1)]² C_L^φφ / 2π."""
GROWTH_REDSHIFTS = (0.0, 0.15, 0.3, 0.5, 0.7, 1.0, 1.5, 2.2, 3.5)


@lru_cache(maxsize=64)
def growth_interpolation(redshifts: tuple[float, ...]) -> Array:
    """The matrix that takes ln σ8 or ln fσ8 from GROWTH_REDSHIFTS to `redshifts`, by a polynomial."""
    if max(redshifts) > GROWTH_REDSHIFTS[-1]:
        raise InputError(f"σ8 and fσ8 are known up to z = {GROWTH_REDSHIFTS[-1]}, not at {max(redshifts)}.")
    wanted, known = (
        np.vander(np.log1p(z) - 0.75, len(GROWTH_REDSHIFTS)) for z in (redshifts, GROWTH_REDSHIFTS)
    )
    return wanted @ np.linalg.inv(known)


class Theory(Protocol):
    """Predictions for a batch of cosmologies. The last axis of every array is the sample."""

    @property
    def point(self) -> Point: ...

    @property
    def hubble_constant(self) -> Array: ...

    @property
    def rdrag(self) -> Array: ...

    def transverse_distance(self, redshifts: tuple[float, ...]) -> Array:
        """D_M = (1 + z) D_A, in Mpc."""

    def hubble_distance(self, redshifts: tuple[float, ...]) -> Array:
        """D_H = c / H, in Mpc."""

    def fsigma8(self, redshifts: tuple[float, ...]) -> Array: ...

    def project(self, projection: Any, *, calibrated: bool) -> Array:
        """`projection` times the spectra's coordinates, with the CMB divided by A_planck² if `calibrated`.

        CAMB's coordinates are the spectra themselves, flattened. The emulator's are the weights of its basis
        spectra, so a projection P for CAMB is P @ basis.T for the emulator.
        """


class Term(Protocol):
    """One factor of a likelihood."""

    def chi2(self, theory: Theory) -> Array:
        """−2 ln L for each sample: finite and smooth, and growing away from any table's range."""
