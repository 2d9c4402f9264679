"""Posteriors of the neutrino masses."""

from typing import Unpack

from nuodds.api.inputs import Options, given, provenance, resolve, shared_fields
from nuodds.errors import InputError
from nuodds.ordering.mass_posteriors import equal_samples, mass_posteriors
from nuodds.ordering.masses_result import MassesResult
from nuodds.ordering.posterior import DEFAULT_SEED, posterior, random_numbers

_MAX_SAMPLES = 1_000_000


def masses(*, samples: int = 0, seed: int = DEFAULT_SEED, **options: Unpack[Options]) -> MassesResult:
    """Posteriors of Σ, each mass and its fraction, m_β and m_ββ, by ordering and marginalised over it.

    It takes the options of `odds`, with one `prior` (`flat-lightest` by default), and keeps `samples`
    equally weighted draws in the result.
    """
    if not isinstance(samples, int) or not 0 <= samples <= _MAX_SAMPLES:
        raise InputError(f"--samples must be a whole number from 0 to {_MAX_SAMPLES}, not {samples!r}.")
    chosen, rng = given(options, Options), random_numbers(seed)
    cosmology, model = resolve(chosen)
    found = posterior(cosmology, model, rng)
    groups = mass_posteriors(model, found, rng)
    return MassesResult(
        provenance=provenance(
            "masses", {**chosen, "samples": samples, "seed": seed}, [*cosmology.references, *model.references]
        ),
        **shared_fields(cosmology, model),
        prior=found.prior,
        odds=found.odds,
        normal=groups["normal"],
        inverted=groups["inverted"],
        marginalised=groups["marginalised"],
        samples=equal_samples(found, samples, rng) if samples else {},
    )
