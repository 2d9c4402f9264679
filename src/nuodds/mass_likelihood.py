"""L(Σ), the likelihood of the mass sum: all that cosmology says about the ordering."""

import math
from typing import NamedTuple, Self

import numpy as np

from nuodds import truncated_gaussian
from nuodds.errors import InputError, UntrustedError
from nuodds.files import PathLike
from nuodds.results import Array, Record
from nuodds.spectrum import Ordering

_SCALES = (1e-6, 1e6)
"""The limits and widths accepted, in eV."""


class Gaussian(Record, frozen=True, kw_only=True, tag_field="form", tag="gaussian"):
    """exp[−(Σ − centre)² / 2 width²]. The centre may be negative."""

    centre: float
    width: float

    def ln(self, total: Array) -> Array:
        return -0.5 * ((total - self.centre) / self.width) ** 2

    def upper_limit(self, credibility: float, floor: float) -> float:
        return truncated_gaussian.upper_limit(self.centre, self.width, credibility, floor)


class Exponential(Record, frozen=True, kw_only=True, tag_field="form", tag="exponential"):
    """exp(−Σ / scale)."""

    scale: float

    def ln(self, total: Array) -> Array:
        return -total / self.scale

    def upper_limit(self, credibility: float, floor: float) -> float:
        return floor - self.scale * math.log1p(-credibility)


class Tabulated(Record, frozen=True, kw_only=True, tag_field="form", tag="table"):
    """ln L at increasing Σ, linear in between. It is unknown outside."""

    sums: tuple[float, ...]
    ln_likelihood: tuple[float, ...]
    deviations: tuple[tuple[float, ...], ...] = ()
    """Independent 1σ changes of ln L on the same grid; their effects on a result add in quadrature."""

    def ln(self, total: Array) -> Array:
        return np.interp(total, self.sums, self.ln_likelihood, left=-np.inf, right=-np.inf)

    def upper_limit(self, credibility: float, floor: float) -> float:
        """From the first row, if `floor` is lower. L is exponential between rows, and integrates exactly."""
        grid = np.asarray(self.sums)
        if floor >= grid[-1]:
            raise InputError(f"The table ends at {grid[-1]:g} eV, below {floor:g} eV. Extend it.")
        start = max(floor, grid[0])
        grid = np.append(start, grid[grid > start])
        ln = self.ln(grid)
        ln = np.maximum(ln - ln.max(), -700.0)
        rises = np.diff(ln)
        rises[rises == 0] = 1e-100
        areas = np.diff(grid) * np.exp(np.maximum(ln[1:], ln[:-1])) * -np.expm1(-abs(rises)) / abs(rises)
        below = np.cumsum(areas)
        if _beyond(grid, ln) > 0.1 * (1 - credibility) * below[-1]:
            raise UntrustedError(
                f"The table ends at {grid[-1]:g} eV, before the likelihood has died away, so it sets no "
                "limit. Extend it to larger sums."
            )
        i = np.searchsorted(below, credibility * below[-1])
        share = 1 - (below[i] - credibility * below[-1]) / areas[i]
        return float(grid[i] + (grid[i + 1] - grid[i]) * np.log1p(share * np.expm1(rises[i])) / rises[i])


Shape = Gaussian | Exponential | Tabulated


class BareLimit(NamedTuple):
    limit: float
    credibility: float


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
    bare_limit: BareLimit | None = None
    """Set where only a limit is known, so that the shape is an assumption."""

    @classmethod
    def from_limit(cls, limit: float, centre: float = 0.0, credibility: float = 0.95) -> Self:
        """The Gaussian about `centre` that has this upper limit under a flat prior on Σ ≥ 0."""
        bare = _checked_limit(limit, credibility)
        _check_centre(centre)
        if centre >= limit:
            raise InputError(f"The centre ({centre:g} eV) must lie below the limit ({limit:g} eV).")
        width = truncated_gaussian.width_for(bare.limit, float(centre), bare.credibility)
        assumed = f"Gaussian centred on {centre:g} eV" if centre else "half-Gaussian"
        return cls(
            shape=Gaussian(centre=float(centre), width=width),
            source=f"{_wording(bare)}, {assumed}",
            bare_limit=None if centre else bare,
        )

    @classmethod
    def from_gaussian(cls, centre: float, width: float) -> Self:
        _check_centre(centre)
        _check_scale("width", width)
        return cls(
            shape=Gaussian(centre=float(centre), width=float(width)),
            source=f"Gaussian, Σ = {centre:g} ± {width:g} eV",
        )

    @classmethod
    def from_exponential(cls, limit: float, credibility: float = 0.95) -> Self:
        """The exponential that has this upper limit under a flat prior on Σ ≥ 0."""
        bare = _checked_limit(limit, credibility)
        shape = Exponential(scale=-bare.limit / math.log1p(-credibility))
        return cls(shape=shape, source=f"{_wording(bare)}, exponential", bare_limit=bare)

    @classmethod
    def from_table(cls, path: PathLike, kind: str | None = None) -> Self:
        """A file of Σ and a `density`, `ln-likelihood` or `chi2`, as its header or `kind` says."""
        from nuodds.likelihood_table import read_ln_likelihood

        table = read_ln_likelihood(path, kind)
        shape = Tabulated(
            sums=tuple(table.sums.tolist()),
            ln_likelihood=tuple(table.values.tolist()),
            deviations=(tuple(table.errors.tolist()),) if table.errors.max() > 1e-9 else (),
        )
        return cls(shape=shape, source=f"{path} (table of {table.kind})")

    def upper_limit(self, credibility: float = 0.95, floor: float = 0.0) -> float:
        """The one-tailed limit on Σ under a flat prior above `floor`."""
        _check_credibility(credibility)
        if not 0 <= floor < math.inf:
            raise InputError(f"The floor must be zero or a positive number of eV, not {floor:g}.")
        return self.shape.upper_limit(float(credibility), float(floor))

    def shape_for(self, ordering: Ordering) -> Shape:
        return self.inverted_shape if ordering == "inverted" and self.inverted_shape else self.shape


def _beyond(sums: Array, ln: Array) -> float:
    """∫L past a table's end, if it goes on falling as over the last tenth, for at most the table's span."""
    span = sums[-1] - sums[0]
    fall = np.interp(sums[-1] - span / 10, sums, ln) - ln[-1]
    return math.exp(ln[-1]) * span / max(10 * fall, 1.0)


def _wording(bare: BareLimit) -> str:
    return f"Σ < {bare.limit:g} eV ({100 * bare.credibility:g}%)"


def _checked_limit(limit: float, credibility: float) -> BareLimit:
    _check_scale("limit", limit)
    _check_credibility(credibility)
    return BareLimit(float(limit), float(credibility))


def _check_scale(what: str, value: float) -> None:
    low, high = _SCALES
    if not low <= value <= high:
        raise InputError(f"The {what} must be a positive number of eV ({low:g} to {high:g}), not {value:g}.")


def _check_centre(centre: float) -> None:
    if not abs(centre) <= _SCALES[1]:
        raise InputError(
            f"The centre must be a finite number of eV (within ±{_SCALES[1]:g}), not {centre:g}."
        )


def _check_credibility(credibility: float) -> None:
    if not 0 < credibility < 1:
        raise InputError(f"The credibility must lie between 0 and 1, such as 0.95, not {credibility:g}.")
