"""Likelihoods of the CMB and lensing spectra, read from their makers' files."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from nuodds.cosmology.data.data_set import Reduction
from nuodds.cosmology.data.raw_files import raw_array, raw_file
from nuodds.cosmology.data.terms import Gaussian, LogNormal, Projected, Tabulated, gaussian
from nuodds.cosmology.theory import LMAX, SPECTRA, Term
from nuodds.results import Array

Window = tuple[int, str, Array, Array]
"""Adds to one row of a projection: the row, the spectrum, its multipoles and their weights."""

_PLIK_BINS = {"tt": 215, "te": 199, "ee": 199}
_PLANCK_LENSING = {
    "2018": "planck2018_lensing/smicadx12_Dec5_ftl_mv2_ndclpp_p_teb_consext8",
    "pr4": "planck_pr4_lensing/pp_consext8_npipe_smicaed_TiPi_jTP_pre30T_kfilt_rdn0cov_PS1",
}

_EE_ELLS = np.arange(2, 30)
_EE_STEP = 1e-4
_EE_RANGE = (-0.002, 0.3)
"""In μK². The tables start at zero, but an emulated spectrum may fall a little short of that."""
_EE_PIVOT = 0.08
_EE_DEGREE = 10


def projection(windows: Iterable[Window]) -> Any:
    """The sparse matrix that applies `windows` to the flattened spectra."""
    from scipy.sparse import csr_array

    parts = [
        (np.full(len(ells), row), SPECTRA.index(name) * (LMAX + 1) + ells.astype(int), weights)
        for row, name, ells, weights in windows
    ]
    rows, columns, weights = map(np.concatenate, zip(*parts, strict=True))
    return csr_array((weights, (rows, columns)), shape=(rows.max() + 1, len(SPECTRA) * (LMAX + 1)))


@dataclass(frozen=True)
class Bandpowers:
    """A Gaussian likelihood of linear combinations of the spectra."""

    read: Callable[[], tuple[list[Window], Array, Array]]
    """Gives the windows, the data and their covariance."""
    calibrated: bool

    def raw(self) -> Gaussian:
        windows, data, covariance = self.read()
        return gaussian(Projected(projection(windows), self.calibrated), data, covariance, "the raw files")

    def reduce(self, basis: Array) -> Reduction:
        return self.raw().onto(basis)

    def reduced(self, stored: Reduction) -> Term:
        return reduced_gaussian(stored, calibrated=self.calibrated)


def reduced_gaussian(stored: Reduction, *, calibrated: bool) -> Gaussian:
    return Gaussian(Projected(stored["rows"], calibrated), stored["centre"], None, stored["constant"].item())


def _planck_bins(pattern: str, first_ell: int, counts: dict[str, int]) -> list[Window]:
    """Planck's bins, which average C_ℓ and not D_ℓ."""
    starts, ends, weights = (raw_array(pattern.format(part)) for part in ("blmin", "blmax", "bweight"))
    windows: list[Window] = []
    for name, count in counts.items():
        for start, end in zip(starts[:count], ends[:count], strict=True):
            index = np.arange(int(start), int(end) + 1)
            ells = index + first_ell
            windows.append((len(windows), name, ells, weights[index] * 2 * np.pi / (ells * (ells + 1))))
    return windows


def plik_lite(year: int, *, polarisation: bool) -> tuple[list[Window], Array, Array]:
    folder, version = f"planck{year}_plik_lite", {2015: 18, 2018: 22}[year]
    windows = _planck_bins(folder + "/{}.dat", 30, _PLIK_BINS if polarisation else {"tt": _PLIK_BINS["tt"]})
    data = raw_array(f"{folder}/cl_cmb_plik_v{version}.dat")[:, 1]
    # One Fortran record, with only the lower triangle filled.
    record = np.fromfile(raw_file(f"{folder}/c_matrix_plik_v{version}.dat"), "<f8", len(data) ** 2, offset=4)
    kept = len(windows)
    lower = np.tril(record.reshape(len(data), -1)[:kept, :kept])
    return windows, data[:kept], lower + np.tril(lower, -1).T


def low_ell_tt_2015() -> tuple[list[Window], Array, Array]:
    _, data, errors = raw_array("planck2015_lowl_tt_bins/CTT_bin_low_ell_2015.dat").T
    return _planck_bins("planck2015_lowl_tt_bins/{}_low_ell.dat", 2, {"tt": 2}), data, np.diag(errors**2)


def planck_lensing(release: str, *, marginalised: bool) -> tuple[list[Window], Array, Array]:
    """Bandpowers, with the linear correction for the estimator's dependence on the spectra."""
    root = _PLANCK_LENSING[release]
    variant = f"{root}_CMBmarged" if marginalised else root
    data = raw_array(f"{root}_bandpowers.dat")[:, 4]
    windows: list[Window] = []
    for row in range(len(data)):
        ells, weights = raw_array(f"{root}_window/window{row + 1}.dat").T
        windows.append((row, "pp", ells, weights))
        ells, *corrections = raw_array(f"{variant}_lens_delta_window/window{row + 1}.dat").T
        names = ("pp",) if marginalised else ("tt", "ee", "te", "pp")
        windows += [(row, name, ells, weights) for name, weights in zip(names, corrections, strict=True)]
    fiducial = raw_array(f"{variant}_lensing_fiducial_correction.dat")[:, 1]
    return windows, data + fiducial, raw_array(f"{variant}_cov.dat")


def act_lensing(*, with_planck: bool) -> tuple[list[Window], Array, Array]:
    """ACT DR6's baseline range, in C_L^κκ, with the covariance marginalised over the CMB spectra."""
    surveys = ("act", "planck") if with_planck else ("act",)
    data = np.concatenate([raw_array(f"act_dr6_lensing/clkk_bandpowers_{name}.txt") for name in surveys])
    bins = [row for name in surveys for row in raw_array(f"act_dr6_lensing/binning_matrix_{name}.txt")]
    kept = np.r_[2:12, 18 : len(data)]
    windows: list[Window] = [
        (row, "pp", np.flatnonzero(bins[index]), np.pi / 2 * bins[index][bins[index] != 0])
        for row, index in enumerate(kept)
    ]
    covariance = raw_array(f"act_dr6_lensing/covmat_{''.join(surveys)}_cmbmarg.txt")[np.ix_(kept, kept)]
    simulations = 400 if with_planck else 796
    hartlap = (simulations - len(kept) - 2) / (simulations - 1)
    return windows, data[kept], covariance / hartlap


class LogNormalTT:
    """Planck 2018's low-ℓ temperature in two log-normal bins. Its authors apply no calibration."""

    def _read(self) -> Reduction:
        first, last, mu, sigma = raw_array("planck2018_lowl_lognormal/lognormal_fit_2bins_TT.txt").T
        bins = map(np.arange, first, last + 1)
        means = [(row, "tt", ells, np.full(len(ells), 1 / len(ells))) for row, ells in enumerate(bins)]
        return {"rows": projection(means), "mu": mu, "sigma": sigma}

    def raw(self) -> Term:
        return self.reduced(self._read())

    def reduce(self, basis: Array) -> Reduction:
        bins = self._read()
        return bins | {"rows": bins["rows"] @ basis.T}

    def reduced(self, stored: Reduction) -> Term:
        return LogNormal(Projected(stored["rows"], False), stored["mu"], stored["sigma"])


@dataclass(frozen=True)
class LowEllEE:
    """A table of ln L against D_ℓ^EE for each ℓ below 30."""

    file: str

    def raw(self) -> Term:
        return _ee_term(_ee_projection(), _Steps(-2 * raw_array(self.file)))

    def reduce(self, basis: Array) -> Reduction:
        table = -2 * raw_array(self.file)
        # Continue each column below zero with its slope there.
        below = np.arange(round(_EE_RANGE[0] / _EE_STEP), 0)
        table = np.vstack([table[0] + np.outer(below, table[1] - table[0]), table])
        power = (np.arange(len(table)) + below[0] + 0.5) * _EE_STEP
        design = np.vander(_ee_variable(power), _EE_DEGREE + 1, increasing=True)
        # Most weight goes where spectra lie. Far above that, the tables are simulation noise.
        reach = np.interp(_EE_ELLS, (2, 5, 7, 12, 29), (0.06, 0.06, 0.03, 0.012, 0.04))
        weights = (1 + (power[:, None] / reach) ** 2) ** -1.5 + 0.3 * (reach / _EE_RANGE[1]) ** 2
        coefficients = [
            np.linalg.lstsq(design * weight[:, None], column * weight)[0]
            for column, weight in zip(table.T, weights.T, strict=True)
        ]
        return {"rows": _ee_projection() @ basis.T, "coefficients": np.array(coefficients).T.copy()}

    def reduced(self, stored: Reduction) -> Term:
        return _ee_term(stored["rows"], _SmoothSteps(stored["coefficients"]))


def _ee_projection() -> Any:
    return projection((row, "ee", np.array([ell]), np.ones(1)) for row, ell in enumerate(_EE_ELLS))


def _ee_term(rows: Any, surface: Callable[[Array], Array]) -> Term:
    low, high = (np.full(len(_EE_ELLS), edge) for edge in _EE_RANGE)
    return Tabulated(Projected(rows, True), surface, low, high)


def _ee_variable(power: Array) -> Array:
    shifted = power + _EE_PIVOT
    return np.divide(_EE_PIVOT, shifted, out=shifted)


@dataclass(frozen=True, eq=False)
class _Steps:
    table: Array

    def __call__(self, power: Array) -> Array:
        rows = np.clip((power / _EE_STEP).astype(int), 0, len(self.table) - 1)
        return np.take_along_axis(self.table.T, rows, axis=1).sum(axis=0)


@dataclass(frozen=True, eq=False)
class _SmoothSteps:
    """For each ℓ, a polynomial in pivot / (D_ℓ + pivot)."""

    coefficients: Array

    def __call__(self, power: Array) -> Array:
        variable = _ee_variable(power)
        total = self.coefficients[1] @ variable + self.coefficients[0].sum()
        monomial = variable * variable
        for coefficients in self.coefficients[2:-1]:
            total += coefficients @ monomial
            monomial *= variable
        return total + self.coefficients[-1] @ monomial
