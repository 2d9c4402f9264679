"""Priors against each other, after Jimenez et al. (2026): the 2×2 design and the evidence of each family."""

import numpy as np

from nuodds.ordering.bayes_factor import PriorOdds, exponential, probability_normal
from nuodds.ordering.gauss import ln_sum
from nuodds.results import Record

_CORNERS = ("hs", "log-masses", "hierarchical-linear", "sjpv")


class Design(Record, frozen=True, kw_only=True):
    """Main effects on ln K across the priors that are linear or logarithmic, fixed or hierarchical."""

    measure: float
    """Logarithmic minus linear."""
    structure: float
    """Hierarchical minus fixed."""
    interaction: float
    """What hierarchy adds under the logarithmic measure, minus what it adds under the linear one."""


class Families(Record, frozen=True, kw_only=True):
    """The priors on all three masses as rival models of equal prior weight."""

    ln_evidence: dict[str, float]
    """Relative to the best."""
    probability: dict[str, float]
    bayes_factor: float | None
    """The odds of the orderings, averaged over the families."""
    ln_bayes_factor: float
    probability_normal: float


def design(priors: dict[str, PriorOdds]) -> Design | None:
    values = [ln for name in _CORNERS if name in priors and (ln := priors[name].ln_bayes_factor) is not None]
    if len(values) < len(_CORNERS):
        return None
    linear, logarithmic, linear_parent, logarithmic_parent = values
    return Design(
        measure=(logarithmic + logarithmic_parent - linear - linear_parent) / 2,
        structure=(linear_parent + logarithmic_parent - linear - logarithmic) / 2,
        interaction=(logarithmic_parent - logarithmic) - (linear_parent - linear),
    )


def families(priors: dict[str, PriorOdds]) -> Families | None:
    rivals = {name: odds for name, odds in priors.items() if odds.ln_evidence is not None}
    if len(rivals) < 2:
        return None
    ln_evidence, ln_odds = np.array([(odds.ln_evidence, odds.ln_bayes_factor) for odds in rivals.values()]).T
    normal, inverted = (ln_sum(ln_evidence - np.logaddexp(0, sign * ln_odds)) for sign in (-1, 1))
    ln_average = float(normal - inverted)
    return Families(
        ln_evidence=dict(zip(rivals, (ln_evidence - ln_evidence.max()).tolist(), strict=True)),
        probability=dict(zip(rivals, np.exp(ln_evidence - ln_sum(ln_evidence)).tolist(), strict=True)),
        bayes_factor=exponential(ln_average),
        ln_bayes_factor=ln_average,
        probability_normal=probability_normal(ln_average),
    )
