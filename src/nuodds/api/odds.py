"""The odds of normal against inverted ordering."""

from typing import Unpack

from nuodds.api.inputs import Options, given, provenance, resolve, shared_fields
from nuodds.ordering import tension
from nuodds.ordering.bayes_factor import KASS_RAFTERY, curves_of, prior_odds, shapes_with_same_limit
from nuodds.ordering.comparison import design, families
from nuodds.ordering.odds_result import OddsResult
from nuodds.ordering.priors import JIMENEZ_2026, PRIORS
from nuodds.ordering.scans import scan as scan_of
from nuodds.progress import Progress, silent


def odds(*, scan: bool = False, progress: Progress = silent, **options: Unpack[Options]) -> OddsResult:
    """The Bayes factor of normal against inverted ordering under each prior, split into its four factors.

    L(Σ) comes from one of `cosmology`, `limit` (with `centre`, `credibility`), `gaussian=(centre, width)`,
    `exponential`, `table` or `chain` (with `burn_in`). The other options are `oscillation`, `lab`,
    `matrix_elements`, `prior` (names or density functions; all eight by default), `mass_range`,
    `location_range`, `width_range` and `truncate`. `scan` also moves each bound of each prior in turn.
    """
    chosen = given(options, Options)
    cosmology, model = resolve({"prior": list(PRIORS), **chosen})
    curves, other_shapes = curves_of(cosmology), shapes_with_same_limit(cosmology)
    priors, scans = {}, {}
    for done, name in enumerate(model.priors):
        progress("Integrating each prior", done, len(model.priors))
        priors[name] = prior_odds(model, name, curves, other_shapes)
        if scan:
            scans[name] = scan_of(model, name, curves)

    fit, rivals = tension.tension(model.ridges, curves), families(priors)
    references = [*cosmology.references, *model.references, KASS_RAFTERY, *tension.REFERENCES]
    references += [tension.FELDMAN_COUSINS] * (fit.feldman_cousins_limit is not None)
    references += [JIMENEZ_2026] * (rivals is not None)
    return OddsResult(
        provenance=provenance("odds", chosen | ({"scan": True} if scan else {}), references),
        **shared_fields(cosmology, model),
        priors=priors,
        tension=fit,
        delta_chi2=model.oscillation.delta_chi2,
        design=design(priors),
        families=rivals,
        scans=scans,
    )
