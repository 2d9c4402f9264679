"""The posterior of both orderings under one prior, which `masses` and `double-beta` start from."""

import math
from dataclasses import dataclass

import numpy as np

from nuodds.errors import InputError
from nuodds.mass_likelihood import MassLikelihood
from nuodds.ordering.bayes_factor import PriorOdds, curves_of, prior_odds, probability_normal
from nuodds.ordering.coverage import ALLOWED_SHIFT, Continued
from nuodds.ordering.draws import Draws, draw
from nuodds.ordering.lightest import only_prior
from nuodds.ordering.model import Model
from nuodds.spectrum import ORDERINGS, Ordering

DEFAULT_SEED = 0


@dataclass(frozen=True, eq=False)
class Posterior:
    prior: str
    odds: PriorOdds
    probabilities: dict[Ordering, float]
    curves: dict[Ordering, Continued]
    draws: dict[Ordering, Draws]


def random_numbers(seed: int) -> np.random.Generator:
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"The seed must be a whole number of zero or more, not {seed!r}.")
    return np.random.default_rng(seed)


def posterior(cosmology: MassLikelihood, model: Model, rng: np.random.Generator) -> Posterior:
    name, curves = only_prior(model), curves_of(cosmology)
    odds = prior_odds(model, name, curves)
    draws, ln_evidence = {}, {}
    for ordering in ORDERINGS:
        branch, curve = model.branch(name, ordering), curves[ordering]
        evidence = branch.evidence(curve)
        if (above := -math.expm1(evidence.ln_known)) > ALLOWED_SHIFT:
            raise curve.uncovered("upper", f"{above:.0%} of the {ordering} posterior may lie above")
        draws[ordering] = draw(branch, evidence.full, curve, model.laboratory, rng)
        ln_evidence[ordering] = evidence.full.ln
    ln_odds = ln_evidence["normal"] - ln_evidence["inverted"] + model.oscillation.delta_chi2 / 2
    probabilities = dict(zip(ORDERINGS, map(probability_normal, (ln_odds, -ln_odds)), strict=True))
    return Posterior(name, odds, probabilities, curves, draws)
