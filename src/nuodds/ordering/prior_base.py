"""What a prior on the spectrum is. `priors.py` holds the priors themselves."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

from nuodds.ordering.ridge import NEGLIGIBLE_MASS, Ridge, Spectra, Support
from nuodds.results import Array

LnFunction = Callable[[Spectra], Array]


@dataclass(frozen=True)
class Prior:
    """A normalised density over spectra whose three masses lie in `support`."""

    support: Support

    name: ClassVar[str]
    default_range: ClassVar[tuple[float, float]]
    references: ClassVar[tuple[str, ...]] = ()
    logarithmic: ClassVar[bool] = False
    """Whether the lower bound has to be above zero."""
    accuracy: ClassVar[float] = 0.0
    """Relative error of the density, where that is itself an integral."""

    def ln_density(self, spectra: Spectra) -> Array:
        """ln density over the lightest mass and the two splittings. The caller keeps inside the support."""
        raise NotImplementedError

    def along(self, ridge: Ridge) -> LnFunction:
        """`ln_density` for spectra near the ridge; a costly prior returns a table."""
        return self.ln_density

    @property
    def breaks(self) -> tuple[float, ...]:
        """Lightest masses near which the density changes fast."""
        return ()


class LightestPrior(Prior):
    """A density over the lightest mass, with the splittings flat on ranges that cancel in the odds."""

    default_range = (NEGLIGIBLE_MASS, 1.0)


class MassesPrior(Prior):
    """A density over all three masses. It predicts the splittings too, so its evidence is absolute."""

    default_range = (NEGLIGIBLE_MASS, 0.5)

    def ln_symmetric(self, lightest: Array, middle: Array, heaviest: Array) -> Array:
        """ln density of the three masses, normalised on the whole cube of the support."""
        raise NotImplementedError

    def ln_density(self, spectra: Spectra) -> Array:
        # Six permutations fold the cube onto the sorted masses of one ordering.
        return math.log(6) + self.ln_symmetric(*spectra.ascending) + spectra.ln_jacobian
