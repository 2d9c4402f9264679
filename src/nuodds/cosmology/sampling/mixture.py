"""Mixtures of Student-t distributions, fitted to weighted samples."""

import math
from dataclasses import dataclass

import numpy as np

from nuodds.results import Array

_GUARD_SHARE, _GUARD_FREEDOM = 0.04, 4.0


@dataclass(frozen=True)
class Student:
    mean: Array
    factor: Array
    """The Cholesky factor of the scale matrix."""
    freedom: float

    def draw(self, rng: np.random.Generator, size: int) -> Array:
        normal = self.factor @ rng.standard_normal((len(self.mean), size))
        return normal * np.sqrt(self.freedom / rng.chisquare(self.freedom, size)) + self.mean[:, None]

    def ln_density(self, values: Array) -> Array:
        count, freedom = len(self.mean), self.freedom
        whitened = np.linalg.inv(self.factor) @ (values - self.mean[:, None])
        scale = (
            math.lgamma((freedom + count) / 2)
            - math.lgamma(freedom / 2)
            - count / 2 * math.log(freedom * math.pi)
        )
        distance = np.einsum("ij,ij->j", whitened, whitened)
        return (
            scale - np.log(np.diag(self.factor)).sum() - (freedom + count) / 2 * np.log1p(distance / freedom)
        )


@dataclass(frozen=True)
class Mixture:
    shares: Array
    components: tuple[Student, ...]

    def draw(self, rng: np.random.Generator, size: int) -> Array:
        """Samples grouped by component, so whatever they are paired with must be in random order."""
        sizes = rng.multinomial(size, self.shares)
        return np.hstack(
            [component.draw(rng, n) for component, n in zip(self.components, sizes, strict=True)]
        )

    def parts(self, values: Array) -> Array:
        return np.array([c.ln_density(values) for c in self.components]) + np.log(self.shares)[:, None]

    def ln_density(self, values: Array) -> Array:
        parts = self.parts(values)
        top = parts.max(axis=0)
        return top + np.log(np.exp(parts - top).sum(axis=0))


def fit_mixture(values: Array, weights: Array, components: int, rng: np.random.Generator) -> Mixture:
    """Expectation–maximisation, then one wide, heavy-tailed guard component that keeps weights bounded."""
    count = len(values)
    weights = weights / weights.sum()
    effective = 1 / np.sum(weights**2)
    mean = values @ weights
    centred = values - mean[:, None]
    overall = (centred * weights) @ centred.T
    overall += np.diag(np.diag(overall)) * 1e-9
    components = max(1, min(components, int(effective / (15 * (count + 2)))))
    freedom = 40.0 if components == 1 else 12.0

    mixture = Mixture(np.ones(1), (Student(mean, np.linalg.cholesky(overall), freedom),))
    if components > 1:
        seeds = values[:, rng.choice(len(weights), components, replace=False, p=weights)].T
        factor = 0.7 * mixture.components[0].factor
        mixture = Mixture(
            np.full(components, 1 / components), tuple(Student(s, factor, freedom) for s in seeds)
        )
    for _ in range(12 if components > 1 else 0):
        parts = mixture.parts(values)
        belonging = np.exp(parts - parts.max(axis=0))
        belonging *= weights / belonging.sum(axis=0)
        shares = belonging.sum(axis=1) + 1e-12
        students = []
        for share, row in zip(shares, belonging, strict=True):
            centre = values @ row / share
            offsets = values - centre[:, None]
            # A sample's worth of the overall spread stops a component collapsing onto a few points.
            scatter = ((offsets * row) @ offsets.T + overall / effective) / (share + 1 / effective)
            students.append(Student(centre, np.linalg.cholesky(scatter), freedom))
        mixture = Mixture(shares / shares.sum(), tuple(students))

    guard = Student(mean, 1.25 * np.linalg.cholesky(overall), _GUARD_FREEDOM)
    return Mixture(np.append(mixture.shares * (1 - _GUARD_SHARE), _GUARD_SHARE), (*mixture.components, guard))
