"""Priors whose three masses share a normal parent, in m or in ln m, of unknown location and width."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from nuodds.errors import InputError
from nuodds.ordering.gauss import even_edges, legendre_panels, ln_normal_mass, ln_sum
from nuodds.ordering.interpolation import RidgeFunction
from nuodds.ordering.prior_base import LnFunction, MassesPrior
from nuodds.ordering.ridge import Ridge
from nuodds.results import Array, Record

_LOCATION_LIMITS, _WIDTH_LIMITS = (1e-13, 100.0), (1e-4, 1e4)
_MAX_TERMS = 500_000


class Hyperprior(Record, frozen=True, kw_only=True):
    """Log-uniform ranges of the parent's location (eV) and width (e-folds for `sjpv`, otherwise eV)."""

    location: tuple[float, float] = (5e-4, 0.3)
    width: tuple[float, float] = (5e-3, 20.0)
    truncated: bool = True
    """Whether the parent is cut and renormalised on the support."""

    def __post_init__(self) -> None:
        for name, (lower, upper), (least, most) in (
            ("location", self.location, _LOCATION_LIMITS),
            ("width", self.width, _WIDTH_LIMITS),
        ):
            if not least <= lower < upper <= most:
                raise InputError(
                    f"The {name} range {lower:g} to {upper:g} cannot be used. "
                    f"Give --{name}-range LO HI with {least:g} ≤ LO < HI ≤ {most:g}."
                )


@dataclass(frozen=True)
class HierarchicalPrior(MassesPrior):
    """The parent is normal in ln m if the prior is `logarithmic`, otherwise in m.

    With x̄ and S the mean and the summed squared scatter of the three (log) masses, a parent of location μ
    and width σ gives them the density exp[−(S + 3(x̄ − μ)²) / 2σ²] / (√(2π) σ N)³, where N is the parent's
    mass inside the support.
    """

    hyperprior: Hyperprior = field(default_factory=Hyperprior)

    accuracy = 1e-4

    def along(self, ridge: Ridge) -> LnFunction:
        return RidgeFunction(self.ln_density, ridge, self.support, self.breaks)

    @property
    def breaks(self) -> tuple[float, ...]:
        # Nearly equal masses need a narrow parent, so the density drops sharply past the last location.
        offsets = (-0.2, -0.04, -0.012, 0.004, 0.03, 0.15) if self.logarithmic else (-0.2, -0.04, 0.1)
        return tuple(self.hyperprior.location[1] * math.exp(offset) for offset in offsets)

    def ln_symmetric(self, lightest: Array, middle: Array, heaviest: Array) -> Array:
        mean, scatter, ln_jacobian = self._statistics(lightest, middle, heaviest)
        ln_total = np.full(mean.shape, -np.inf)
        edges = self._ln_width_edges(float(scatter.max()))
        for ln_widths, weights in zip(*legendre_panels(edges, 6), strict=True):
            widths = np.exp(ln_widths)
            # A parent much narrower than the scatter adds nothing, unless there is hardly a wider one.
            matters = scatter * (widths[-1] ** -2 - math.exp(-2 * edges[-1])) < 50
            if matters.any():
                ln_part = self._ln_panel(mean[matters], scatter[matters], widths, weights)
                ln_total[matters] = np.logaddexp(ln_total[matters], ln_part)
        ranges = (self.hyperprior.location, self.hyperprior.width)
        return ln_total + ln_jacobian - sum(math.log(math.log(upper / lower)) for lower, upper in ranges)

    def ln_given(self, masses: tuple[Array, Array, Array], locations: Array, width: float) -> Array:
        """ln density of the three masses for one width, with the locations (eV) along a new last axis."""
        mean, scatter, ln_jacobian = (part[..., None] for part in self._statistics(*masses))
        centres = self._scaled(locations)
        exponent = -(scatter + 3 * (mean - centres) ** 2) / (2 * width**2)
        return exponent + ln_jacobian - 3 * self._ln_norm(centres, np.asarray(width))

    def _scaled(self, mass: Array) -> Array:
        return np.log(mass) if self.logarithmic else mass

    @cached_property
    def _bounds(self) -> Array:
        return self._scaled(np.array([self.support.lower, self.support.upper]))

    def _statistics(self, *masses: Array) -> tuple[Array, Array, Array]:
        x = self._scaled(np.array(masses))
        mean = x.mean(axis=0)
        return mean, ((x - mean) ** 2).sum(axis=0), -3 * mean * self.logarithmic

    def _ln_norm(self, centres: Array, widths: Array) -> Array:
        ln_norm = np.log(math.sqrt(2 * math.pi) * widths)
        if not self.hyperprior.truncated:
            return ln_norm
        return ln_norm + ln_normal_mass(*((bound - centres) / widths for bound in self._bounds))

    def _ln_width_edges(self, largest_scatter: float) -> Array:
        lower, upper = np.log(self.hyperprior.width)
        edges = even_edges(lower, upper, 1.4)
        # Masses too scattered for even the widest parent draw their density from a thin layer at the top.
        steepness = largest_scatter * math.exp(-2 * upper)
        depths = (upper - edges[-2]) / 3.0 ** np.arange(1, 7)
        return np.concatenate([edges[:-1], upper - depths[depths * steepness > 1.5], [upper]])

    def _ln_panel(self, mean: Array, scatter: Array, widths: Array, width_weights: Array) -> Array:
        """The integral over all locations and one panel of widths, in ln μ and ln σ."""
        centres, weights = self._location_nodes(mean, widths)
        ln_weights = np.log(np.outer(width_weights, weights)) - 3 * self._ln_norm(centres, widths[:, None])
        # The exponent is linear in (x̄² + S/3, x̄, 1), so one matrix product gives all of it.
        origin = centres.mean()
        x, mu, precision = mean - origin, centres - origin, 1.5 / widths[:, None] ** 2
        parents = np.broadcast_arrays(-precision, 2 * precision * mu, ln_weights - precision * mu**2)
        matrix = np.reshape(parents, (3, -1))
        statistics = np.array([x**2 + scatter / 3, x, np.ones_like(x)]).T
        rows = max(1, _MAX_TERMS // matrix.shape[1])
        return np.concatenate(
            [ln_sum(statistics[start : start + rows] @ matrix, axis=1) for start in range(0, len(x), rows)]
        )

    def _location_nodes(self, mean: Array, widths: Array) -> tuple[Array, Array]:
        """Centres of the parent that could give these means, and their weights in ln μ."""
        ln_lower, ln_upper = np.log(self.hyperprior.location)
        lower, upper = self._scaled(np.array(self.hyperprior.location))
        reach = 4 * widths[-1]
        first, last = np.clip([mean.min(), mean.max()], lower, upper) + np.array([-reach, reach])
        # A parent centred outside the support piles up at its edge, however far away it is.
        first = lower if first < self._bounds[0] else max(first, lower)
        last = upper if last > self._bounds[1] else min(last, upper)
        edges = even_edges(first, last, 4 * widths[0])
        if not self.logarithmic:
            edges = np.log(edges)
            below = even_edges(ln_lower, ln_upper, 2.2)
            edges = np.sort(np.concatenate([edges, below[(below > edges[0]) & (below < edges[1])]]))
        ln_locations, weights = (part.ravel() for part in legendre_panels(edges, 8))
        return ln_locations if self.logarithmic else np.exp(ln_locations), weights
