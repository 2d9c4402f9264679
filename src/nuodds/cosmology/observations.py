"""What a fit is made to: real data sets, or the mock data of a forecast."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from nuodds.cosmology.data.registry import select
from nuodds.cosmology.emulator.prediction import Predictor
from nuodds.cosmology.theory import Term
from nuodds.errors import InputError
from nuodds.files import PathLike


@dataclass(frozen=True)
class Observations:
    name: str
    terms: list[Term]
    raw_terms: Callable[[], list[Term]]
    """The same likelihood with no reduction, for `CambTheory`."""
    calibrated: bool = False
    data: tuple[str, ...] = ()
    references: tuple[str, ...] = ()


def real_data(names: Sequence[PathLike], predictor: Predictor) -> Observations:
    chosen = select(names)
    if not any(one.primary_cmb for one in chosen):
        raise InputError(
            "A fit needs the CMB at high ℓ to hold the early universe in place. Add --data planck-2018, or see "
            "`nuodds list data`."
        )
    return Observations(
        name=" + ".join(map(str, names)),
        terms=[term for one in chosen for term in one.reduced_terms(predictor.emulator.arrays)],
        raw_terms=lambda: [term for one in chosen for term in one.raw_terms()],
        calibrated=any(one.calibrated for one in chosen),
        data=tuple(tag for one in chosen for tag in one.data),
        references=tuple(key for one in chosen for key in one.references),
    )
