"""The cosmological parameters, under CAMB's and Cobaya's names."""

import math
from dataclasses import dataclass
from typing import Any

from nuodds.errors import InputError, unknown_name

Point = dict[str, Any]
"""Parameter values by name: a float where fixed, an array with one entry per sample where not.

`mnu` is the sum of three equal masses, unless `m1`, `m2` and `m3` are there too. `yhe` is NaN where it
follows from nucleosynthesis.
"""

STANDARD_NEFF = 3.044
MAX_STERILE_THERMAL_MASS = 10.0
H0_RANGE = (20.0, 100.0)
DISTINCT_MASSES = ("m1", "m2", "m3")


@dataclass(frozen=True)
class Parameter:
    name: str
    symbol: str
    latex: str
    default: float
    """The value where it is not free, and where a search starts."""
    step: float
    """A typical uncertainty, which scales searches."""
    prior: tuple[float, float]
    """Planck's flat range (arXiv:1807.06209)."""
    physical: tuple[float, float]
    extension: bool = False
    """Fixed unless freed; its posterior may be far from Gaussian, or lean on a wall."""


_ANY = (-math.inf, math.inf)
_POSITIVE = (0.0, math.inf)

PARAMETERS = {
    parameter.name: parameter
    for parameter in (
        Parameter("mnu", "Σ", r"\Sigma m_\nu", 0.06, 0.04, (0, 5), _POSITIVE),
        Parameter("nnu", "N_eff", r"N_\mathrm{eff}", STANDARD_NEFF, 0.15, (0.05, 10), _POSITIVE, True),
        Parameter("meffsterile", "m_sterile", r"m^\mathrm{eff}_\mathrm{s}", 0, 0.05, (0, 3), _POSITIVE, True),
        Parameter("omk", "Ω_k", r"\Omega_k", 0, 0.002, (-0.3, 0.3), (-1, 1), True),
        Parameter("w", "w0", "w_0", -1, 0.03, (-3, 1), _ANY, True),
        Parameter("wa", "wa", "w_a", 0, 0.1, (-3, 2), _ANY, True),
        Parameter("nrun", "α_s", r"\alpha_s", 0, 0.007, (-1, 1), _ANY, True),
        Parameter("r", "r", "r", 0, 0.04, (0, 3), _POSITIVE, True),
        Parameter("Alens", "A_lens", r"A_\mathrm{lens}", 1, 0.04, (0, 10), _POSITIVE, True),
        Parameter("yhe", "Y_He", r"Y_\mathrm{He}", math.nan, 0.012, (0.1, 0.5), (0, 1), True),
        Parameter("ombh2", "Ω_b h²", r"\Omega_b h^2", 0.0224, 0.00015, (0.005, 0.1), _POSITIVE),
        Parameter("omch2", "Ω_c h²", r"\Omega_c h^2", 0.12, 0.001, (0.001, 0.99), _POSITIVE),
        Parameter("theta_MC_100", "100 θ_MC", r"100\,\theta_\mathrm{MC}", 1.041, 3e-4, (0.5, 10), _POSITIVE),
        Parameter("tau", "τ", r"\tau", 0.055, 0.007, (0.01, 0.8), _POSITIVE),
        Parameter("logA", "ln 10¹⁰A_s", r"\ln(10^{10} A_s)", 3.045, 0.014, (1.61, 3.91), _ANY),
        Parameter("ns", "n_s", "n_s", 0.965, 0.004, (0.8, 1.2), _ANY),
        Parameter("A_planck", "A_planck", r"A_\mathrm{Planck}", 1, 0.0025, (0.9, 1.1), _POSITIVE),
    )
}

DERIVED = {
    "H0": ("H0", "H_0"),
    "omegam": ("Ω_m", r"\Omega_m"),
    "sigma8": ("σ8", r"\sigma_8"),
    "S8": ("S8", "S_8"),
    "rdrag": ("r_d", "r_d"),
}
"""Symbol and LaTeX of each derived parameter. Ω_m counts massive neutrinos; r_d is in Mpc."""

_SPECTRUM = {
    "ordering": ("ordering", r"\mathrm{ordering}"),
    "lightest": ("m_lightest", r"m_\mathrm{lightest}"),
    "m1": ("m1", "m_1"),
    "m2": ("m2", "m_2"),
    "m3": ("m3", "m_3"),
    "chi2": ("χ²", r"\chi^2"),
}

_SYNONYMS = {"w0": "w", "omegak": "omk", "neff": "nnu", "theta": "theta_MC_100", "sum": "mnu"}


def parameter_name(text: str) -> str:
    """The canonical spelling of a sampled parameter's name."""
    wanted = text.strip().lower()
    spellings = {name.lower(): name for name in PARAMETERS} | _SYNONYMS
    if wanted in spellings:
        return spellings[wanted]
    if wanted in map(str.lower, DERIVED):
        raise InputError(
            f"{text.strip()} is derived, so it takes no prior of its own. "
            "A measurement of H0 goes in as data: --data H0=73.0+-1.0."
        )
    raise unknown_name("parameter", text, PARAMETERS)


def labels(name: str) -> tuple[str, str]:
    """The symbol and the LaTeX of any column of a fit's samples."""
    if name in PARAMETERS:
        return PARAMETERS[name].symbol, PARAMETERS[name].latex
    return (DERIVED | _SPECTRUM)[name]


def numbers(point: Point) -> dict[str, float]:
    """One cosmology as JSON can hold it: without `yhe` where that follows from nucleosynthesis."""
    return {name: float(value) for name, value in point.items() if not math.isnan(value)}


def default_point() -> Point:
    return {name: float(parameter.default) for name, parameter in PARAMETERS.items()}
