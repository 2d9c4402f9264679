"""The region that a sampler explores, and the coordinates in which its walls are gone."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from nuodds.results import Array

_EDGE = 1e-12


@dataclass(frozen=True)
class Space:
    """A box of parameters, one to a row. The first `awkward` of them may be far from Gaussian."""

    low: Array
    high: Array
    start: Array
    step: Array
    awkward: int = 0
    caps: dict[int, Callable[[Array], Array]] = field(default_factory=dict)
    """A further upper limit on an awkward row, as a function of the rows before it."""

    def from_logit(self, logit: Array) -> tuple[Array, Array]:
        """The leading rows from their logits, and ln of the Jacobian."""
        values, ln_jacobian = np.empty_like(logit), np.zeros(logit.shape[1:])
        for row, coordinate in enumerate(logit):
            width = self._width(row, values)
            share = 1 / (1 + np.exp(-np.clip(coordinate, -30, 30)))
            values[row] = self.low[row] + width * share
            ln_jacobian += (
                np.log(width * share**2)
                - np.clip(coordinate, -30, 30)
                - np.maximum(np.abs(coordinate) - 30, 0)
            )
        return values, ln_jacobian

    def to_logit(self, values: Array) -> Array:
        shares = np.array(
            [(value - self.low[row]) / self._width(row, values) for row, value in enumerate(values)]
        )
        shares = np.clip(shares.reshape(values.shape), _EDGE, 1 - _EDGE)
        return np.log(shares / (1 - shares))

    def contains(self, values: Array) -> Array:
        return np.all((values >= self.low[:, None]) & (values <= self.high[:, None]), axis=0)

    def with_last_row(self, low: float, high: float, start: float, step: float) -> "Space":
        rows = zip((self.low, self.high, self.start, self.step), (low, high, start, step), strict=True)
        new_low, new_high, new_start, new_step = (np.append(old, new) for old, new in rows)
        return Space(new_low, new_high, new_start, new_step, self.awkward, self.caps)

    def _width(self, row: int, values: Array) -> Array:
        high = np.minimum(self.high[row], self.caps[row](values)) if row in self.caps else self.high[row]
        return np.maximum(high - self.low[row], _EDGE)


@dataclass(frozen=True)
class MassAxis:
    """The one variable that sets the neutrino masses: Σ itself, or the lightest mass in an ordering."""

    edges: Array
    """Of cells so fine that the prior and the likelihood are nearly constant in each."""
    ln_prior: Callable[[Array], Array]
    total: Callable[[Array], Array]
    """Σ as a function of the variable."""

    @property
    def centres(self) -> Array:
        return (self.edges[1:] + self.edges[:-1]) / 2


class Target(Protocol):
    @property
    def space(self) -> Space: ...

    @property
    def axis(self) -> MassAxis | None:
        """None where the masses are fixed."""

    def evaluate(self, values: Array, mass: Array) -> Array:
        """Row 0 is ln of the likelihood times the priors of `values`, without the prior of `mass`.

        Any further rows are derived quantities, which the sampler keeps.
        """

    def height(self, values: Array, mass: Array) -> Array:
        """Row 0 of `evaluate`, with any wall inside the box turned into a slope that an optimiser can feel."""
