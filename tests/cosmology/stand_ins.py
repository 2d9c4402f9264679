"""Cheap theories for testing likelihoods: given spectra, and CAMB's background alone."""

from functools import cache

import numpy as np
import pytest

from nuodds.cosmology.theory import LMAX


class Spectra:
    """Coordinates of shape (coordinate, sample): flattened spectra, or the weights of `basis`."""

    def __init__(self, coordinates, calibration=1.0, basis=None):
        self.coordinates = coordinates.reshape(len(coordinates), -1)
        cmb = np.arange(5 * (LMAX + 1)) < 4 * (LMAX + 1)
        self.scale = np.where(cmb if basis is None else basis[:, cmb].any(axis=1), calibration**-2.0, 1)

    def project(self, projection, *, calibrated):
        return projection @ (self.coordinates * self.scale[:, None] if calibrated else self.coordinates)


class Distances:
    """CAMB's background for ΛCDM or w0wa, by default at the point of Cobaya's BAO and supernova tests."""

    def __init__(self, **changes):
        camb = pytest.importorskip("camb")
        self.point = {"ombh2": 0.02225203, "omch2": 0.1198657, "H0": 67.25, "tau": 0.07888604} | changes
        self.results = camb.get_background(camb.set_params(dark_energy_model="ppf", **self.point))
        self.hubble_constant = np.array([self.point["H0"]])
        self.rdrag = np.array([self.results.get_derived_params()["rdrag"]])

    def transverse_distance(self, redshifts):
        z = np.array(redshifts)
        return ((1 + z) * self.results.angular_diameter_distance(z))[:, None]

    def hubble_distance(self, redshifts):
        return 1 / self.results.h_of_z(np.array(redshifts))[:, None]

    def fsigma8(self, redshifts):
        return _growth(tuple(redshifts))[:, None]


@cache
def _growth(redshifts):
    import camb

    parameters = camb.set_params(
        ombh2=0.02225203, omch2=0.1198657, H0=67.25, As=1e-10 * np.exp(3.0929), ns=0.9647522, WantCls=False
    )
    parameters.set_matter_power(redshifts=sorted(redshifts)[::-1], kmax=2, silent=True)
    return camb.get_results(parameters).get_fsigma8()[::-1]


def block_basis(spectra, count=4):
    """Smooth distortions of `spectra` in each block. The weights that give `spectra` back come second."""
    blocks = np.zeros((3, 5, LMAX + 1))
    blocks[0, :4, 2:30] = blocks[1, :4, 30:] = blocks[2, 4, 2:] = 1
    phase = np.log(np.arange(LMAX + 1) + 1.0) + np.arange(5)[:, None]
    basis = [block * spectra * np.cos(order * phase) for block in blocks for order in range(count)]
    return np.reshape(basis, (3 * count, -1)), np.tile(np.eye(count)[0], 3)


def total(terms, theory):
    return sum(term.chi2(theory) for term in terms)
