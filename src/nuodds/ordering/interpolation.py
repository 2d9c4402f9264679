"""A costly, smooth function of the spectrum, tabulated once along the ridge."""

from collections.abc import Callable

import numpy as np

from nuodds.ordering.gauss import chebyshev
from nuodds.ordering.ridge import Ridge, Spectra, Support
from nuodds.results import Array

_DEGREE = 8
_TOLERANCE = 2e-4
_MAX_HALVINGS = 10
_MAX_PANELS = 100
# Steps in (solar, large), in errors. A parabola through them also carries the mean over a Gaussian error.
_STEP = 1.7
_STENCIL = np.array([[0, 1, -1, 0, 0], [0, 0, 0, 1, -1]])
_PARABOLAS = np.linalg.inv(np.vstack([np.ones(5), _STENCIL, _STENCIL**2]))


class RidgeFunction:
    """A logarithm as Chebyshev panels in ln(lightest mass), times parabolas in the ln of each splitting."""

    def __init__(
        self,
        function: Callable[[Spectra], Array],
        ridge: Ridge,
        support: Support,
        breaks: tuple[float, ...] = (),
    ) -> None:
        self._best = np.array([ridge.fit.solar.best, ridge.fit.large.best])
        self._steps = _STEP * np.array(ridge.widths) / self._best
        solar, large = self._best[:, None] * np.exp(self._steps[:, None] * _STENCIL)
        points, to_coefficients = chebyshev(_DEGREE)

        edges = support.ln_edges(self._best[1] * np.exp(-3 * self._steps[1]), breaks)
        starts, widths = edges[:-1], np.diff(edges)
        kept, peak = [], -np.inf
        for halvings in range(_MAX_HALVINGS + 1):
            lightest = np.exp(starts[:, None] + widths[:, None] * points)[..., None]
            values = function(Spectra(ridge.ordering, lightest, solar, large))
            peak = max(peak, values.max())
            coefficients = to_coefficients @ values @ _PARABOLAS
            # Far below its peak, a logarithm needs only relative accuracy.
            allowed = _TOLERANCE * np.maximum(1, (peak - values.max(axis=(1, 2))) / 30)
            done = np.abs(coefficients[:, -2:, 0]) @ (0.3, 1) < allowed
            done |= halvings == _MAX_HALVINGS or len(starts) > _MAX_PANELS
            kept.append((starts[done], widths[done], coefficients[done]))
            if done.all():
                break
            starts, widths = starts[~done], widths[~done] / 2
            starts, widths = np.concatenate([starts, starts + widths]), np.tile(widths, 2)

        starts, widths, coefficients = map(np.concatenate, zip(*kept, strict=True))
        order = np.argsort(starts)
        self._starts, self._widths, self._coefficients = starts[order], widths[order], coefficients[order]

    def __call__(self, spectra: Spectra) -> Array:
        lightest, solar, large = np.broadcast_arrays(spectra.lightest, spectra.solar, spectra.large)
        position = np.log(np.maximum(lightest.ravel(), 1e-300))
        panel = np.maximum(np.searchsorted(self._starts, position) - 1, 0)
        x = np.clip(2 * (position - self._starts[panel]) / self._widths[panel] - 1, -1, 1)
        polynomials = np.empty((_DEGREE + 1, len(x)))
        polynomials[0], polynomials[1] = 1, x
        for degree in range(2, _DEGREE + 1):
            polynomials[degree] = 2 * x * polynomials[degree - 1] - polynomials[degree - 2]
        value, *terms = np.einsum("dn,ndk->kn", polynomials, self._coefficients[panel])
        for axis, splitting in enumerate((solar, large)):
            step = np.log(splitting.ravel() / self._best[axis]) / self._steps[axis]
            value = value + step * (terms[axis] + step * terms[axis + 2])
        return value.reshape(lightest.shape)
