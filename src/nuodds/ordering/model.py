"""Everything but cosmology: an oscillation fit, laboratory results and priors, and their evidences."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from msgspec import structs

from nuodds.catalogue.laboratory import Laboratory, load_laboratory
from nuodds.catalogue.loader import Entry
from nuodds.catalogue.nuclear import MatrixElements, load_matrix_elements, matrix_element_names
from nuodds.catalogue.oscillation import OscillationFit, load_oscillation
from nuodds.catalogue.overlap import refuse_overlap
from nuodds.errors import InputError, unknown_name
from nuodds.files import PathLike
from nuodds.mass_likelihood import MassLikelihood
from nuodds.options import several
from nuodds.ordering.branch import Branch
from nuodds.ordering.coverage import Continued
from nuodds.ordering.hierarchical import HierarchicalPrior, Hyperprior
from nuodds.ordering.laboratory import LaboratoryData, LaboratoryTable
from nuodds.ordering.own_prior import Density, own_prior_class
from nuodds.ordering.prior_base import Prior
from nuodds.ordering.priors import DEFAULT_PRIOR, PRIORS
from nuodds.ordering.ridge import Ridge, Support
from nuodds.ordering.support import checked_support, number_pair, upper_bound_needed
from nuodds.spectrum import ORDERINGS, Ordering

DEFAULT_OSCILLATION = "nufit-6.1"

PriorChoice = str | Density
LabChoice = PathLike | Laboratory
ElementsChoice = PathLike | MatrixElements


@dataclass(frozen=True, eq=False)
class Model:
    """Keeps the tables and prior integrals that it has made, so further curves L(Σ) cost little."""

    oscillation: OscillationFit
    laboratory: LaboratoryData
    priors: dict[str, Prior]
    _branches: dict[tuple[str, Ordering], Branch] = field(default_factory=dict, init=False)

    @cached_property
    def ridges(self) -> dict[Ordering, Ridge]:
        return {ordering: Ridge(ordering, self.oscillation.of(ordering)) for ordering in ORDERINGS}

    def branch(self, name: str, ordering: Ordering) -> Branch:
        """One prior in one ordering."""
        if (name, ordering) not in self._branches:
            self._branches[name, ordering] = Branch(
                self.ridges[ordering], self.priors[name], self._laboratory_tables.get(ordering)
            )
        return self._branches[name, ordering]

    def with_prior(self, name: str, prior: Prior) -> "Model":
        return replace(self, priors={name: prior})

    @property
    def references(self) -> tuple[str, ...]:
        of_priors = (key for prior in self.priors.values() for key in prior.references)
        return (*self.oscillation.references, *self.laboratory.references, *of_priors)

    @cached_property
    def _laboratory_tables(self) -> dict[Ordering, LaboratoryTable]:
        if not self.laboratory:
            return {}
        supports = [prior.support for prior in self.priors.values()]
        widest = Support(lower=min(s.lower for s in supports), upper=max(s.upper for s in supports))
        return {ordering: self.laboratory.table(ridge, widest) for ordering, ridge in self.ridges.items()}


def build_model(
    cosmologies: Sequence[MassLikelihood] = (),
    *,
    oscillation: PathLike | OscillationFit = DEFAULT_OSCILLATION,
    lab: LabChoice | Iterable[LabChoice] = (),
    matrix_elements: ElementsChoice | Iterable[ElementsChoice] = (),
    prior: PriorChoice | Iterable[PriorChoice] = DEFAULT_PRIOR,
    mass_range: Sequence[float] | None = None,
    location_range: Sequence[float] | None = None,
    width_range: Sequence[float] | None = None,
    truncate: bool = True,
) -> Model:
    """The model for these options, with default supports wide enough for each of `cosmologies`."""
    (fit,) = loaded([oscillation], load_oscillation)
    results = loaded(lab, load_laboratory)
    sets = loaded(several(matrix_elements) or _default_sets(results), load_matrix_elements)
    laboratory = LaboratoryData(results, sets)
    refuse_overlap(sets)
    refuse_overlap([fit, *results])
    for cosmology in cosmologies:
        refuse_overlap([cosmology, fit, *results])

    ranges = {"location": location_range, "width": width_range}
    chosen = {key: number_pair(f"{key} range", pair) for key, pair in ranges.items() if pair is not None}
    hyperprior = Hyperprior(truncated=truncate, **chosen)
    ridges = [Ridge(ordering, fit.of(ordering)) for ordering in ORDERINGS]
    needed = 0.0
    if mass_range is None:
        curves = [(ridge, Continued(c.shape_for(ridge.ordering))) for c in cosmologies for ridge in ridges]
        needed = max((upper_bound_needed(ridge, curve, laboratory) for ridge, curve in curves), default=0)

    priors: dict[str, Prior] = {}
    for name, choice in _named(several(prior) or [DEFAULT_PRIOR]).items():
        kind = PRIORS[name] if isinstance(choice, str) else own_prior_class(choice)
        lower, upper = kind.default_range
        support = Support(lower=lower, upper=max(upper, needed), raised=needed > upper)
        if mass_range is not None:
            support = checked_support(mass_range, ridges, name if kind.logarithmic else None)
        own: list[Any] = [hyperprior] if issubclass(kind, HierarchicalPrior) else []
        priors[name] = kind(support, *(own if isinstance(choice, str) else [choice]))
    return Model(fit, laboratory, priors)


def loaded(choices: Any, load: Callable[[PathLike], Any]) -> tuple[Any, ...]:
    """Catalogue records for names and paths. A record stands for itself, and is named if it was not."""
    records = []
    for number, item in enumerate(several(choices), 1):
        if not isinstance(item, str | os.PathLike | Entry):
            raise InputError(f"Expected a catalogue name, a file or a catalogue record, not {item!r}.")
        record = item if isinstance(item, Entry) else load(item)
        records.append(
            record if record.name else structs.replace(record, name=f"{type(item).__name__}-{number}")
        )
    return tuple(records)


def _default_sets(results: tuple[Laboratory, ...]) -> tuple[str, ...]:
    return matrix_element_names() if LaboratoryData(results).limits else ()


def _named(choices: list[PriorChoice]) -> dict[str, PriorChoice]:
    named: dict[str, PriorChoice] = {}
    for choice in choices:
        if isinstance(choice, str):
            name = choice.strip().lower()
            if name not in PRIORS:
                raise unknown_name("prior", choice, PRIORS)
        elif callable(choice):
            stem = name = getattr(choice, "__name__", "own").replace("<lambda>", "own")
            while name in named or name in PRIORS:
                name = f"{stem}-{len(named) + 1}" if name == stem else f"{name}'"
        else:
            raise InputError(f"A prior is a name or a function, not {choice!r}.")
        named[name] = choice
    return named
