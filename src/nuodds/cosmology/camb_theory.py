"""The one place that calls CAMB, with the settings that the emulator stands for."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from nuodds.cosmology.background import solve_background
from nuodds.cosmology.parameters import DISTINCT_MASSES, Point
from nuodds.errors import InputError
from nuodds.results import Array

LMAX = 3000
SPECTRA = ("tt", "te", "ee", "bb", "pp")
GROWTH_REDSHIFTS = (0.0, 0.15, 0.3, 0.5, 0.7, 1.0, 1.5, 2.2, 3.5)
SETTINGS = {
    "lmax": LMAX,
    "lens_potential_accuracy": 2,
    "halofit_version": "mead2020",
    "dark_energy_model": "ppf",
    "num_massive_neutrinos": 3,
    "neutrino_hierarchy": "degenerate",
    "tensor_tilt": "inflation consistency",
    "pivot": 0.05,
}


@dataclass(frozen=True)
class CambOutput:
    spectra: Array
    """Rows as in SPECTRA, for ℓ = 0 to LMAX: lensed D_ℓ in μK², and [L(L+1)]² C_L^φφ / 2π."""
    rdrag: float
    sigma8: Array
    fsigma8: Array
    """Like `sigma8`, at GROWTH_REDSHIFTS."""
    transverse_distance: Array
    hubble_distance: Array
    """Like `transverse_distance`, at the redshifts asked for."""


def import_camb() -> ModuleType:
    try:
        import camb
    except ImportError:
        raise InputError("This needs CAMB. Install nuodds with its extra: pip install '.[camb]'.") from None
    return camb


def camb_parameters(point: Point) -> Any:
    """CAMB's parameters for one point. H0 comes from our own solver: CAMB's stops at a part in 20,000."""
    camb = import_camb()
    parameters = camb.CAMBparams()
    parameters.set_dark_energy(w=point["w"], wa=point["wa"], dark_energy_model=SETTINGS["dark_energy_model"])
    parameters.set_cosmology(
        H0=100 * float(solve_background(point, 1).h[0]),
        YHe=None if math.isnan(point["yhe"]) else point["yhe"],
        num_massive_neutrinos=3,
        **{
            name: point[name]
            for name in ("ombh2", "omch2", "omk", "mnu", "nnu", "meffsterile", "tau", "Alens")
        },
    )
    if "m1" in point:
        set_distinct_masses(parameters, [point[name] for name in DISTINCT_MASSES])
    parameters.InitPower.set_params(
        As=1e-10 * math.exp(point["logA"]), ns=point["ns"], nrun=point["nrun"], r=point["r"], nt=None
    )
    parameters.WantTensors = point["r"] > 0
    parameters.set_matter_power(redshifts=GROWTH_REDSHIFTS[::-1], kmax=2, silent=True)
    parameters.set_for_lmax(LMAX, lens_potential_accuracy=SETTINGS["lens_potential_accuracy"])
    parameters.NonLinearModel.set_params(halofit_version=SETTINGS["halofit_version"])
    return parameters


def set_distinct_masses(parameters: Any, masses: Sequence[float]) -> None:
    """Split the three degenerate active states of CAMB's `parameters` into three with these masses."""
    camb = import_camb()
    densities = []
    for mass in masses:
        # CAMB takes densities, so let it convert each mass. It has no massless massive state.
        single = camb.CAMBparams().set_cosmology(
            H0=70, mnu=3 * max(mass, 1e-6), num_massive_neutrinos=3, nnu=parameters.N_eff, YHe=0.25
        )
        densities.append(single.omnuh2 / 3)
    degeneracies = [parameters.nu_mass_degeneracies[0] / 3] * 3
    if parameters.nu_mass_eigenstates == 2:
        densities.append(parameters.omnuh2 * parameters.nu_mass_fractions[1])
        degeneracies.append(parameters.nu_mass_degeneracies[1])
    parameters.omnuh2 = sum(densities)
    parameters.nu_mass_eigenstates = len(densities)
    parameters.nu_mass_degeneracies = degeneracies
    parameters.nu_mass_fractions = [density / sum(densities) for density in densities]
    parameters.nu_mass_numbers = [1] * len(densities)


def run_camb(point: Point, redshifts: tuple[float, ...] = ()) -> CambOutput:
    results = import_camb().get_results(camb_parameters(point))
    tt, ee, bb, te = results.get_total_cls(LMAX, CMB_unit="muK").T
    z = np.asarray(redshifts, dtype=float)
    return CambOutput(
        spectra=np.array([tt, te, ee, bb, results.get_lens_potential_cls(LMAX)[:, 0]]),
        rdrag=results.get_derived_params()["rdrag"],
        sigma8=results.get_sigma8()[::-1],
        fsigma8=results.get_fsigma8()[::-1],
        transverse_distance=(1 + z) * results.angular_diameter_distance(z) if redshifts else z,
        hubble_distance=1 / results.h_of_z(z) if redshifts else z,
    )
