"""Mock observations of a fiducial cosmology."""

from collections.abc import Mapping

from nuodds.catalogue.oscillation import OscillationFit
from nuodds.cosmology.camb_theory import CambTheory
from nuodds.cosmology.emulator.prediction import Predictor
from nuodds.cosmology.mass_schemes import masses_summing_to
from nuodds.cosmology.mocks import mock_terms
from nuodds.cosmology.model import build_model
from nuodds.cosmology.observations import Observations
from nuodds.cosmology.parameters import Point, default_point
from nuodds.cosmology.surveys import Surveys
from nuodds.cosmology.theory import Term
from nuodds.errors import InputError, unknown_name
from nuodds.spectrum import ORDERINGS

PLANCK_2018 = {
    "ombh2": 0.022383,
    "omch2": 0.12011,
    "theta_MC_100": 1.040909,
    "tau": 0.0543,
    "logA": 3.0448,
    "ns": 0.96605,
}
"""The best fit to TT, TE, EE, low-ℓ and lensing data (arXiv:1807.06209, table 1)."""


def fiducial_point(
    total: float, ordering: str, oscillation: OscillationFit, changes: Mapping[str, float]
) -> Point:
    if "mnu" in changes:
        raise InputError("The fiducial mass has its own option. Use --fiducial-sum.")
    values = PLANCK_2018 | dict(changes) | {"mnu": total}
    if values.get("meffsterile") and "nnu" not in values:
        raise InputError("A fiducial sterile state needs its nnu too. Add --fiducial nnu=VALUE.")
    point = default_point() | build_model(fix=values).fixed
    for known in ORDERINGS:
        if ordering.lower() == known:
            return point | masses_summing_to(total, known, oscillation)
    if ordering.lower() != "degenerate":
        raise unknown_name("ordering", ordering, (*ORDERINGS, "degenerate"))
    return point


def mock_data(surveys: Surveys, fiducial: Point, predictor: Predictor) -> Observations:
    if not surveys.cmb:
        raise InputError("A forecast needs a CMB survey. Name one, such as --cmb core.")
    emulated = predictor(fiducial, 1)

    def raw_terms() -> list[Term]:
        exact = CambTheory(fiducial)
        return mock_terms(surveys, exact, exact.spectra, None)

    return Observations(
        name=f"mock {' + '.join(surveys.labels)} at Σ = {fiducial['mnu']:.4g} eV",
        terms=mock_terms(surveys, emulated, emulated.spectra, predictor.emulator.basis),
        raw_terms=raw_terms,
        data=tuple(f"mock {label} at {sorted(fiducial.items())}" for label in surveys.labels),
        references=surveys.references,
    )
