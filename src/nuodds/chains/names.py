"""The names that samplers and Boltzmann codes give to the same parameters."""

import re

NEAR_EDGE = "near_emulator_edge"
"""The column with which our Cobaya theory marks samples at an edge that cuts the posterior."""

MASS_SUM = "mnu"

STANDARD_VALUES = {
    MASS_SUM: 0.06,
    "nnu": 3.044,
    "omk": 0.0,
    "nrun": 0.0,
    "r": 0.0,
    "w": -1.0,
    "wa": 0.0,
    "Alens": 1.0,
    "meffsterile": 0.0,
}
"""What ΛCDM takes for the parameters of its usual extensions."""

EXTENSIONS = (*STANDARD_VALUES, "yhe")

_SPELLINGS = {
    MASS_SUM: "mnu summnu mnusum mtot mtotnh mtotih mnunh mnuih mnutot mnutotal sigmamnu smnu sum σmν σmnu mν σ",
    "nnu": "nnu neff",
    "omk": "omk omegak",
    "nrun": "nrun alphas",
    "r": "r rt",
    "w": "w w0 w0fld",
    "wa": "wa wafld",
    "Alens": "alens al",
    "meffsterile": "meffsterile",
    "yhe": "yhe yheused",
    "ombh2": "ombh2 omegabh2",
    "omch2": "omch2 omegach2",
}
_CANONICAL = {spelling: name for name, spellings in _SPELLINGS.items() for spelling in spellings.split()}


def plain(name: str) -> str:
    """A name without its CosmoSIS section, its unit of eV, punctuation or capitals."""
    return re.sub(r"[\[(_ ]ev[\])]?$|[\W_]", "", name.rpartition("--")[2].lower())


def canonical(name: str) -> str:
    """CAMB's and Cobaya's name for a parameter."""
    return _CANONICAL.get(plain(name), name.removeprefix("cosmological_parameters--"))
