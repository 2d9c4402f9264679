"""The least-squares polynomial that stands in for ln(posterior) when estimating the evidence."""

import math
from collections.abc import Iterator
from itertools import combinations_with_replacement

import numpy as np

from nuodds.errors import UntrustedError
from nuodds.results import Array

_MOST_TERMS = 340
_ROWS_PER_TERM = 8
_BLOCK_VALUES = 250_000


class Polynomial:
    """All terms in the whitened coordinates up to the degree that the rows afford: two, three or four.

    Below degree four it also has each coordinate's own cube and fourth power, both whitened and not, since
    skew usually lies along a parameter.
    """

    def __init__(self, white: Array, standard: Array, values: Array) -> None:
        rows, self._dimensions = white.shape
        counts = {degree: math.comb(self._dimensions + degree, degree) for degree in (4, 3, 2)}
        if rows < 2 * counts[2]:
            raise UntrustedError(
                f"The chain is too short for an evidence in {self._dimensions} dimensions. Run it longer."
            )
        affordable = min(rows / _ROWS_PER_TERM, _MOST_TERMS)
        self._degree = next((degree for degree in (4, 3) if counts[degree] <= affordable), 2)
        self._has_powers = self._degree < 4 and counts[2] + 4 * self._dimensions <= rows / 3
        size = len(self._terms(white[:1], standard[:1]))
        self._block = _BLOCK_VALUES // size

        gram, moments = np.zeros((size, size)), np.zeros(size)
        for block in self._blocks(rows):
            terms = self._terms(white[block], standard[block]).astype(float)
            gram += terms @ terms.T
            moments += terms @ values[block]
        # The ridge only settles terms that repeat one another.
        gram[np.diag_indices(size)] *= 1 + 1e-7
        self._coefficients = np.linalg.solve(gram, moments)
        # For a quadratic in many dimensions, leverage costs most and says little more than the radius does.
        self._decorrelate = None
        if self._degree > 2 or size <= _MOST_TERMS:
            self._decorrelate = np.linalg.inv(np.linalg.cholesky(gram)).astype(np.float32)

    def __call__(self, white: Array, standard: Array) -> tuple[Array, Array]:
        """The value at each point, and the leverage, which is large where no fitted point was near."""
        values, leverage = np.zeros((2, len(white)))
        if self._decorrelate is None:
            return self._quadratic(white, standard), leverage
        for block in self._blocks(len(white)):
            terms = self._terms(white[block], standard[block])
            values[block] = self._coefficients.astype(np.float32) @ terms
            terms = self._decorrelate @ terms
            leverage[block] = np.einsum("ij,ij->j", terms, terms)
        return values, leverage

    def _blocks(self, count: int) -> Iterator[slice]:
        return (slice(start, start + self._block) for start in range(0, count, self._block))

    def _terms(self, white: Array, standard: Array) -> Array:
        """Terms by rows, points by columns."""
        axes = np.ascontiguousarray(np.clip(white, -30, 30).T)
        terms = [np.ones((1, len(white)), white.dtype), axes]
        for degree in range(2, self._degree + 1):
            # Each term of the last degree, times every coordinate from its own last one on.
            last = [key[-1] for key in combinations_with_replacement(range(self._dimensions), degree - 1)]
            terms.append(np.concatenate([term * axes[i:] for term, i in zip(terms[-1], last, strict=True)]))
        return np.concatenate([*terms, *(power.T for power in self._powers(white, standard))])

    def _powers(self, white: Array, standard: Array) -> Iterator[Array]:
        # The first whitened coordinate is the first standardised one.
        for coordinates in (white, standard[:, 1:]) * self._has_powers:
            clipped = np.clip(coordinates, -30, 30)
            cubes = clipped * clipped * clipped
            yield from [cubes] * (self._degree < 3)
            yield cubes * clipped

    def _quadratic(self, white: Array, standard: Array) -> Array:
        """The value at degree two, without forming the terms."""
        count = self._dimensions
        pairs = np.triu_indices(count)
        linear, squares, rest = np.split(
            self._coefficients[1:].astype(np.float32), [count, count + len(pairs[0])]
        )
        matrix = np.zeros((count, count), np.float32)
        matrix[pairs] = squares
        values = np.full(len(white), self._coefficients[0])
        for block in self._blocks(len(white)):
            values[block] += np.einsum("ij,ij->i", white[block] @ matrix + linear, white[block])
            if self._has_powers:
                values[block] += np.hstack([*self._powers(white[block], standard[block])]) @ rest
        return values
