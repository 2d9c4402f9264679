"""What neutrinoless double-beta searches will see."""

from collections.abc import Iterable
from typing import Unpack

from nuodds.api.inputs import Options, given, provenance, resolve, shared_fields
from nuodds.catalogue import nuclear
from nuodds.errors import InputError
from nuodds.files import PathLike
from nuodds.options import several
from nuodds.ordering.distribution import Distribution
from nuodds.ordering.double_beta import COUNTING_REFERENCE, Reach
from nuodds.ordering.double_beta_result import DoubleBetaResult
from nuodds.ordering.model import loaded
from nuodds.ordering.posterior import DEFAULT_SEED, posterior, random_numbers

ExperimentChoice = PathLike | nuclear.Experiment


def double_beta(
    *,
    experiment: ExperimentChoice | Iterable[ExperimentChoice] | None = None,
    isotope: str | Iterable[str] | None = None,
    seed: int = DEFAULT_SEED,
    **options: Unpack[Options],
) -> DoubleBetaResult:
    """Half-life posteriors for each `isotope`, and the chance that each `experiment` makes a discovery.

    Both default to all that the `matrix_elements` cover. The other options are those of `odds`, with one
    `prior` (`flat-lightest` by default).
    """
    chosen, rng = given(options, Options), random_numbers(seed)
    own = {"experiment": several(experiment), "isotope": several(isotope)}
    experiments = loaded(own["experiment"], nuclear.load_experiment)
    isotopes = [nuclear.load_isotope(name).name for name in own["isotope"]]
    cosmology, model = resolve({"matrix_elements": nuclear.matrix_element_names(), **chosen})
    found = posterior(cosmology, model, rng)
    reach = Reach(found, model.laboratory)

    for name in isotopes:
        if not reach.covers(name):
            raise InputError(
                f"No set of matrix elements in use covers {name}. Add one with --matrix-elements."
            )
    isotopes = isotopes or [name for name in nuclear.isotope_names() if reach.covers(name)]
    catalogue = map(nuclear.load_experiment, nuclear.experiment_names())
    experiments = experiments or tuple(search for search in catalogue if search.isotope in isotopes)
    if len({search.name for search in experiments}) < len(set(experiments)):
        raise InputError("Two different experiments have the same name. Give each its own.")

    used = {*isotopes, *(search.isotope for search in experiments)}
    entries = [*model.laboratory.sets, *map(nuclear.load_isotope, sorted(used)), *experiments]
    references = [*cosmology.references, *model.references, *(key for e in entries for key in e.references)]
    references += [COUNTING_REFERENCE] * any(search.background_events is not None for search in experiments)
    m_bb = Distribution.mixture(
        (found.probabilities[ordering], Distribution.of(draws.m_bb, draws.weights))
        for ordering, draws in found.draws.items()
    )
    recorded = {**chosen, **{key: value for key, value in own.items() if value}, "seed": seed}
    return DoubleBetaResult(
        provenance=provenance("double-beta", recorded, references),
        **shared_fields(cosmology, model),
        prior=found.prior,
        odds=found.odds,
        m_bb=m_bb.summary(),
        half_life={name: reach.half_lives(name) for name in isotopes},
        experiments={search.name: reach.discovery(search) for search in experiments},
    )
