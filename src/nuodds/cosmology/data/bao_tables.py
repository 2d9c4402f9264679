"""BAO likelihoods published as tables in one or two distances, and smooth fits to them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from nuodds.cosmology.background import LIGHT_SPEED
from nuodds.cosmology.data.bao import Distances
from nuodds.cosmology.data.data_set import Reduction
from nuodds.cosmology.data.raw_files import raw_array
from nuodds.cosmology.data.terms import Tabulated
from nuodds.cosmology.theory import Term
from nuodds.results import Array


class Grid(NamedTuple):
    axes: tuple[Array, ...]
    chi2: Array
    interpolate: Callable[[Array], Array]
    """By the rule of the table's makers."""

    def edges(self) -> tuple[Array, Array]:
        return np.array([axis[0] for axis in self.axes]), np.array([axis[-1] for axis in self.axes])


@dataclass(frozen=True)
class BaoTable:
    observable: Distances
    read: Callable[[], Grid]
    degree: int

    def raw(self) -> Term:
        grid = self.read()
        return Tabulated(self.observable, grid.interpolate, *grid.edges())

    def reduce(self, basis: Array) -> Reduction:
        grid = self.read()
        low, high = grid.edges()
        points = np.array([axis.ravel() for axis in np.meshgrid(*grid.axes, indexing="ij")])
        scaled, chi2 = _scaled(points, low, high), grid.chi2.ravel()
        degrees = [self.degree] * len(scaled)
        if len(scaled) == 1:
            design = chebyshev.chebvander(scaled[0], self.degree)
        else:
            design = chebyshev.chebvander2d(scaled[0], scaled[1], degrees)
        weights = 1 / (1 + (chi2 / 8) ** 2)
        coefficients = np.linalg.lstsq(design * weights[:, None], chi2 * weights)[0]
        return {"coefficients": coefficients.reshape(np.add(degrees, 1)), "low": low, "high": high}

    def reduced(self, stored: Reduction) -> Term:
        low, high = stored["low"], stored["high"]
        return Tabulated(self.observable, _Chebyshev(stored["coefficients"], low, high), low, high)


def _scaled(values: Array, low: Array, high: Array) -> Array:
    return (values - (high + low)[:, None] / 2) * (2 / (high - low))[:, None]


@dataclass(frozen=True, eq=False)
class _Chebyshev:
    coefficients: Array
    low: Array
    high: Array

    def __call__(self, values: Array) -> Array:
        # chebvander builds (degree, ...) and returns a view with that axis last.
        series = chebyshev.chebvander(_scaled(values, self.low, self.high), len(self.coefficients) - 1)
        if len(series) == 1:
            return self.coefficients @ series[0].T
        return np.einsum("ij,ij->j", series[0].T, self.coefficients @ series[1].T)


@dataclass(frozen=True, eq=False)
class _Spline:
    spline: Any
    of_probability: bool = False

    def __call__(self, values: Array) -> Array:
        interpolated = self.spline(values[0]) if len(values) == 1 else self.spline.ev(*values)
        return -2 * np.log(np.maximum(interpolated, 1e-30)) if self.of_probability else interpolated


def _curve(distance: Array, chi2: Array) -> Grid:
    from scipy.interpolate import CubicSpline

    return Grid((distance,), chi2, _Spline(CubicSpline(distance, chi2)))


def _square(name: str) -> tuple[Array, Array, Array]:
    """The two axes and the values of a file with rows of x, y (fastest) and a value."""
    rows = raw_array(name)
    side = round(len(rows) ** 0.5)
    return rows[::side, 0], rows[:side, 1], rows[:, 2].reshape(side, side)


def _mgs() -> Grid:
    chi2 = raw_array("bao_sdss/sdss_MGS_prob.txt")
    return _curve(4.29720761315 * np.linspace(0.8005, 1.1985, len(chi2)), chi2)


def _elg() -> Grid:
    distance, likelihood = raw_array("bao_sdss/sdss_DR16_ELG_BAO_DVtable.txt").T
    return _curve(distance, -2 * np.log(likelihood))


def _lyman_alpha() -> Grid:
    from scipy.interpolate import RectBivariateSpline

    transverse, radial, auto = _square("bao_sdss/sdss_DR16_LYAUTO_BAO_DMDHgrid.txt")
    chi2 = -2 * np.log(auto * _square("bao_sdss/sdss_DR16_LYxQSO_BAO_DMDHgrid.txt")[2])
    return Grid((transverse, radial), chi2, _Spline(RectBivariateSpline(transverse, radial, chi2)))


def _cmass() -> Grid:
    from scipy.interpolate import RectBivariateSpline

    across, along, probability = _square("bao_6df_dr11/sdss_DR11CMASS_consensus.dat")
    # The file pads its measured part with zeros.
    rows = columns = slice(22, 258)
    probability = probability[rows, columns] / probability.max()
    axes = (across[rows] * 1359.72 / 149.28, along[columns] * LIGHT_SPEED / (93.558 * 149.28))
    bilinear = RectBivariateSpline(*axes, probability, kx=1, ky=1)
    return Grid(axes, -2 * np.log(np.maximum(probability, 1e-12)), _Spline(bilinear, of_probability=True))


MGS = BaoTable(Distances((0.15,), ("DV_over_rs",)), _mgs, 12)
ELG = BaoTable(Distances((0.845,), ("DV_over_rs",)), _elg, 12)
LYMAN_ALPHA = BaoTable(Distances((2.334, 2.334), ("DM_over_rs", "DH_over_rs")), _lyman_alpha, 10)
CMASS = BaoTable(Distances((0.57, 0.57), ("DA_over_rs", "DH_over_rs")), _cmass, 10)
