"""What a tabulated L(Σ) leaves unknown past its edges, and when that is too much."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nuodds.errors import InputError
from nuodds.mass_likelihood import Shape, Tabulated
from nuodds.ordering.gauss import ln_sum
from nuodds.ordering.ridge import Ridge, Spectra
from nuodds.results import Array

ALLOWED_SHIFT = 0.01
_FAR_SUM = 1e5


@dataclass(frozen=True, eq=False)
class Continued:
    """One ordering's L(Σ) at every Σ. Past a table's edge ln L goes on straight."""

    shape: Shape

    @cached_property
    def known(self) -> tuple[float, float]:
        """The range of Σ outside which the curve is a continuation."""
        if not isinstance(self.shape, Tabulated):
            return -math.inf, math.inf
        return self.shape.sums[0], self.shape.sums[-1]

    @cached_property
    def _rows(self) -> tuple[Array, Array]:
        assert isinstance(self.shape, Tabulated)
        return np.array(self.shape.sums), np.array(self.shape.ln_likelihood)

    @cached_property
    def _table(self) -> tuple[Array, Array]:
        sums, values = self._rows
        # Chords ride out the noise of a sampled tail, and lie above the tail of a bell-shaped curve.
        step, far = (sums[-1] - sums[0]) / 4, _FAR_SUM + np.abs(sums).max()
        rises = values[[0, -1]] - np.interp([sums[0] + step / 5, sums[-1] - step], sums, values)
        below = values[0] + max(rises[0], 0) * (sums[0] + far) / (step / 5)
        above = values[-1] + min(rises[1], 0) * (far - sums[-1]) / step
        return np.r_[-far, sums, far], np.r_[below, values, above]

    def ln(self, total: Array) -> Array:
        if not isinstance(self.shape, Tabulated):
            return self.shape.ln(total)
        return np.interp(total, *self._table, left=-np.inf, right=-np.inf)

    def __call__(self, spectra: Spectra) -> Array:
        return self.ln(spectra.total)

    @cached_property
    def landmarks(self) -> tuple[float, ...]:
        """Sums that a quadrature must not step over: a table's edges, its peak and the peak's flanks."""
        if not isinstance(self.shape, Tabulated):
            return ()
        sums, values = self._rows
        high = sums[values > values.max() - 8]
        return tuple({sums[0], high[0], sums[values.argmax()], high[-1], sums[-1]})

    @cached_property
    def _deviations(self) -> tuple[Array, Array]:
        """On a grid so fine that exp(deviation) is straight between its nodes."""
        assert isinstance(self.shape, Tabulated)
        sums, rows = self._rows[0], np.array(self.shape.deviations)
        pieces = np.clip(np.ceil(np.abs(np.diff(rows)).max(axis=0) / 0.05), 1, max(2000 // len(sums), 1))
        marks = np.r_[0, np.cumsum(pieces)]
        finer = np.interp(np.arange(marks[-1] + 1), marks, sums)
        return finer, np.array([np.interp(finer, sums, row) for row in rows])

    def shifts(self, total: Array, shares: Array, errors: float) -> Array:
        """Changes of ln Z, by sign and deviation, for a posterior with these shares. Not linearised."""
        if not isinstance(self.shape, Tabulated) or not self.shape.deviations:
            return np.zeros((2, 0))
        sums, rows = self._deviations
        position = np.interp(total.ravel(), sums, np.arange(len(sums)))
        left = position.astype(int)
        to_right = shares.ravel() * (position - left)
        binned = np.bincount(left, shares.ravel() - to_right, len(sums) + 1)
        binned += np.bincount(left + 1, to_right, len(sums) + 1)
        used = np.flatnonzero(binned > 0)
        return ln_sum(np.log(binned[used]) + np.multiply.outer((errors, -errors), rows[:, used]), axis=2)

    def refuse_to_miss_floor(self, ridge: Ridge, floor: float) -> None:
        """Refuse a table that ends below the ordering's floor, or starts above it while L is still high."""
        if self.known[1] <= floor:
            raise self.uncovered("upper", f"the {ridge.ordering} ordering only starts at {floor:.4f} eV")
        if self.known[0] > floor:
            values = self._rows[1]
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
