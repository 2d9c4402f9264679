"""L(Σ), the likelihood of the mass sum: all that cosmology says about the ordering."""

from typing import Literal

import numpy as np

from nuodds.results import Array, Record
from nuodds.spectrum import Ordering


class Gaussian(Record, frozen=True, kw_only=True, tag_field="form", tag="gaussian"):
    """exp[−(Σ − centre)² / 2 width²]. The centre may be negative."""

    centre: float
    width: float

    def ln(self, total: Array) -> Array:
        return -0.5 * ((total - self.centre) / self.width) ** 2


class Exponential(Record, frozen=True, kw_only=True, tag_field="form", tag="exponential"):
    """exp(−Σ / scale)."""

    scale: float

    def ln(self, total: Array) -> Array:
        return -total / self.scale


class Tabulated(Record, frozen=True, kw_only=True, tag_field="form", tag="table"):
    """ln L at increasing Σ, linear in between. It is unknown outside, unless an edge is a wall."""

    sums: tuple[float, ...]
    ln_likelihood: tuple[float, ...]
    deviations: tuple[tuple[float, ...], ...] = ()
    """Independent 1σ changes of ln L on the same grid; their effects on a result add in quadrature."""
    walls: tuple[Literal["lower", "upper"], ...] = ()
    """Edges past which L counts as zero, because the user's own prior ends there."""

    def ln(self, total: Array) -> Array:
        return np.interp(total, self.sums, self.ln_likelihood, left=-np.inf, right=-np.inf)


Shape = Gaussian | Exponential | Tabulated


class MassLikelihood(Record, frozen=True, kw_only=True):
    """L(Σ) with its origin. Everything upstream makes one; everything downstream takes one."""

    shape: Shape
    source: str
    inverted_shape: Shape | None = None
    """Set where the curve differs between the orderings; the two share one scale and their deviations."""
    absolute: bool = False
    """Whether L integrates against a normalised prior on Σ to the evidence of the data."""
    data: tuple[str, ...] = ()
    """Tags of the measurements behind the curve, for refusing inputs that overlap."""
    references: tuple[str, ...] = ()

    def shape_for(self, ordering: Ordering) -> Shape:
        return self.inverted_shape if ordering == "inverted" and self.inverted_shape else self.shape
