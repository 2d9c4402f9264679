"""The evidence as a slow integral over three dimensions, written from the priors' definitions.

It shares no quadrature with the package: Simpson's rule on even grids, with SciPy's normal distribution.
"""

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.special import log_ndtr, logsumexp


def simpson_weights(x):
    weights = np.where(np.arange(len(x)) % 2, 4.0, 2.0)
    weights[[0, -1]] = 1
    return weights * (x[1] - x[0]) / 3


def sorted_masses(lightest, ordering, solar, large):
    middle = np.sqrt(lightest**2 + (solar if ordering == "normal" else large - solar))
    return np.broadcast_arrays(lightest, middle, np.sqrt(lightest**2 + large))


def hierarchical_density(masses, logarithmic, support, location=(5e-4, 0.3), width=(5e-3, 20), size=61):
    """The density of one triple of masses, on a grid of hyperparameters that follows its mean."""
    scale = np.log if logarithmic else np.asarray
    x, (low, high), (first, last) = scale(masses), scale(support), scale(location)
    ln_sigma = np.linspace(*np.log(width), size)
    sigma = np.exp(ln_sigma)[:, None]
    near = np.clip(x.mean(), first, last)
    start = first if first < low else np.maximum(first, near - 4 * sigma)
    stop = last if last > high else np.minimum(last, near + 4 * sigma)
    if not logarithmic:
        start, stop = np.log(start), np.log(stop)
    steps = np.linspace(0, 1, size)
    ln_mu = start + (stop - start) * steps + 0 * sigma
    mu = ln_mu if logarithmic else np.exp(ln_mu)
    a, b = (low - mu) / sigma, (high - mu) / sigma
    a, b = np.where(a > 0, -b, a), np.where(a > 0, -a, b)
    ln_inside = log_ndtr(b) + np.log1p(-np.exp(log_ndtr(a) - log_ndtr(b)))
    ln_parent = sum(-0.5 * ((value - mu) / sigma) ** 2 for value in x)
    parent = np.exp(ln_parent - 3 * (ln_inside + np.log(np.sqrt(2 * np.pi) * sigma)))
    integral = simpson_weights(ln_sigma) @ (parent * (stop - start)) @ simpson_weights(steps)
    integral /= np.log(location[1] / location[0]) * np.log(width[1] / width[0])
    return integral / np.prod(masses) if logarithmic else integral


class Evidence:
    """ln evidence of one ordering under one prior, for any ln likelihood of the sorted masses."""

    def __init__(self, prior, ordering, fit, support, pull=0, nodes=(13, 13, 401)):
        self.ordering, (self.lower, self.upper) = ordering, support
        # Each splitting runs over ±6 errors, and `pull` more below.
        (solar, solar_weights), (large, large_weights) = (
            self._splitting(profile, size, reach)
            for profile, size, reach in ((fit.solar, nodes[0], 0), (fit.large, nodes[1], pull))
        )
        solar, large = solar[:, None, None], large[None, :, None]
        top = np.sqrt(self.upper**2 - large)
        # Even steps in ln m within each stretch; the hierarchical priors drop sharply at 0.3 eV.
        ends = [self.lower, *(m for m in (1e-5, 0.01, 0.08, 0.28, 0.32) if self.lower < m < top.min()), top]
        ends = np.log(np.broadcast_arrays(*ends))
        steps = np.linspace(0, 1, nodes[2])
        spans = np.diff(ends, axis=0)
        lightest = np.exp(np.concatenate(ends[:-1] + spans * steps, axis=-1))
        self.masses = sorted_masses(lightest, ordering, solar, large)
        weights = solar_weights[:, None, None] * large_weights[None, :, None]
        weights = weights * np.concatenate(spans * simpson_weights(steps), axis=-1)
        density = self._density(prior, solar, large, top, steps)
        self.ln_weights = np.log(weights * lightest * density)

    def __call__(self, ln_likelihood):
        return logsumexp(self.ln_weights + ln_likelihood(*self.masses))

    @staticmethod
    def _splitting(profile, size, pull):
        below = np.linspace(-6 - pull, 0, size + 2 * pull) * profile.minus
        above = np.linspace(0, 6, size) * profile.plus
        offsets = np.concatenate([below, above[1:]])
        weights = np.concatenate([simpson_weights(below), simpson_weights(above)[1:]])
        weights[len(below) - 1] += simpson_weights(above)[0]
        chi2 = (offsets / np.where(offsets > 0, profile.plus, profile.minus)) ** 2
        return profile.best + offsets, weights * np.exp(-chi2 / 2)

    def _density(self, prior, solar, large, top, steps):
        """Over (lightest mass, solar splitting, large splitting)."""
        light, middle, heavy = self.masses
        low, high = self.lower, self.upper
        if prior == "flat-lightest":
            return 1 / (top - low)
        if prior == "log-lightest":
            return 1 / (light * np.log(top / low))
        if prior == "flat-sum":
            total = light + middle + heavy
            return (1 + light / middle + light / heavy) / (total[..., -1:] - total[..., :1])
        cone = 6 / (2 * middle * 2 * heavy)
        if prior == "flat-masses":
            return cone / (high - low) ** 3
        if prior == "log-masses":
            return cone / (light * middle * heavy * np.log(high / low) ** 3)
        if prior == "hs":
            pairs = light * middle + light * heavy + middle * heavy
            return cone * pairs / (3 * ((high**2 - low**2) / 2) ** 2 * (high - low))
        return cone * self._hierarchical(prior == "sjpv", solar.ravel(), large.ravel(), steps)

    def _hierarchical(self, logarithmic, solar, large, steps):
        """Integrated at a few splittings and masses, and interpolated in the logarithm between them."""
        i, j = (np.linspace(0, len(x) - 1, 3).astype(int) for x in (solar, large))
        masses = np.array(self.masses)[:, i][:, :, j].reshape(3, 3, 3, -1, len(steps))[..., ::20]
        values = np.apply_along_axis(hierarchical_density, 0, masses, logarithmic, (self.lower, self.upper))
        ln = CubicSpline(steps[::20], np.log(values), axis=3)(steps).reshape(3, 3, -1)
        ln = CubicSpline(np.log(large[j]), ln, axis=1)(np.log(large))
        return np.exp(CubicSpline(np.log(solar[i]), ln, axis=0)(np.log(solar)))
