"""What a tabulated L(Σ) leaves unknown past its edges, and when that is too much."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nuodds.errors import InputError
from nuodds.mass_likelihood import Shape, Tabulated
from nuodds.ordering.ridge import Ridge, Spectra
from nuodds.results import Array

ALLOWED_SHIFT = 0.01
_FAR_SUM = 1e5


@dataclass(frozen=True, eq=False)
class Continued:
    """One ordering's L(Σ) at every Σ. Past a table's edge ln L goes on straight; past a wall L is zero."""

    shape: Shape

    @cached_property
    def known(self) -> tuple[float, float]:
        """The range of Σ outside which the curve is a continuation."""
        if not isinstance(self.shape, Tabulated):
            return -math.inf, math.inf
        sums, walls = self.shape.sums, self.shape.walls
        return -math.inf if "lower" in walls else sums[0], math.inf if "upper" in walls else sums[-1]

    @cached_property
    def _table(self) -> tuple[Array, Array]:
        assert isinstance(self.shape, Tabulated)
        sums, values = np.array(self.shape.sums), np.array(self.shape.ln_likelihood)
        # Chords ride out the noise of a sampled tail, and lie above the tail of a bell-shaped curve.
        step = (sums[-1] - sums[0]) / 4
        rises = values[[0, -1]] - np.interp([sums[0] + step / 5, sums[-1] - step], sums, values)
        below = values[0] + max(rises[0], 0) * (sums[0] + _FAR_SUM) / (step / 5)
        above = values[-1] + min(rises[1], 0) * (_FAR_SUM - sums[-1]) / step
        if math.isfinite(self.known[0]):
            sums, values = np.append(-_FAR_SUM, sums), np.append(below, values)
        if math.isfinite(self.known[1]) and sums[-1] < _FAR_SUM:
            sums, values = np.append(sums, _FAR_SUM), np.append(values, above)
        return sums, values

    def ln(self, total: Array) -> Array:
        if not isinstance(self.shape, Tabulated):
            return self.shape.ln(total)
        return np.interp(total, *self._table, left=-np.inf, right=-np.inf)

    def __call__(self, spectra: Spectra) -> Array:
        return self.ln(spectra.total)

    def landmarks(self) -> tuple[float, ...]:
        """Sums that a quadrature must not step over: a table's edges, its peak and the peak's flanks."""
        if not isinstance(self.shape, Tabulated):
            return ()
        sums, values = np.array(self.shape.sums), np.array(self.shape.ln_likelihood)
        high = sums[values > values.max() - 8]
        return tuple({sums[0], high[0], sums[values.argmax()], high[-1], sums[-1]})

    def has_step_near(self, floor: float, error: float) -> bool:
        if not isinstance(self.shape, Tabulated):
            return False
        edges = {"lower": self.shape.sums[0], "upper": self.shape.sums[-1]}
        return any(abs(edges[wall] - floor) < 6 * error for wall in self.shape.walls)

    def refuse_to_miss_floor(self, ridge: Ridge, least: float) -> None:
        """Refuse a table that ends below the ordering's floor, or starts above it while L is still high."""
        floor = float(ridge.at(least).total)
        if self.known[1] <= floor:
            raise self.uncovered("upper", f"the {ridge.ordering} ordering only starts at {floor:.4f} eV")
        if self.known[0] > floor:
            values = self._table[1][1:]
            if values[0] > values.max() + math.log(ALLOWED_SHIFT):
                raise self.uncovered("lower", f"the {ridge.ordering} ordering starts at {floor:.4f} eV")

    def uncovered(self, edge: str, reason: str) -> InputError:
        verb, total, side = (
            ("starts", self.known[0], "lower") if edge == "lower" else ("ends", self.known[1], "higher")
        )
        return InputError(
            f"L(Σ) does not cover the masses needed: it {verb} at Σ = {total:.4g} eV, but {reason}. "
            f"Extend it to {side} Σ, or keep the masses inside it with --mass-range."
        )
