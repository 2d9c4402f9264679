"""What `chain` says of one chain: its limit, diagnostics, evidence and shapes."""

import math

import numpy as np

from nuodds.chains.chain import Chain
from nuodds.chains.evidence import evidence_of
from nuodds.chains.likelihood import ChainCurve, own_curve
from nuodds.chains.mass_column import why_no_mass
from nuodds.chains.result import ChainReport, OrderingOdds
from nuodds.chains.shapes import FORMS, describe
from nuodds.chains.statistics import error_of_mean, smoothed_density
from nuodds.errors import UntrustedError
from nuodds.results import Array, curve, summarise, weighted_quantiles

# With fewer effective visits to the rarer ordering, only a bound is given.
_FEWEST_VISITS = 5


def report_on(chain: Chain, method: str, seed: int) -> ChainReport:
    """Everything but the odds from L(Σ), which need the oscillation data."""
    reasons: dict[str, str] = {}
    found: dict = {}
    references: tuple[str, ...] = ()
    try:
        evidence = evidence_of(chain, method, seed)
        found |= {
            "ln_evidence": evidence.ln,
            "ln_evidence_error": evidence.error,
            "evidence_method": evidence.method,
        }
        references = evidence.references
    except UntrustedError as error:
        reasons["ln_evidence"] = str(error)

    if chain.mass is None:
        reasons["sum"] = why_no_mass(chain.run)
    else:
        lower, upper = weighted_quantiles(chain.mass, chain.weights, (1e-5, 0.9995))
        masses, edges = np.histogram(chain.mass, 100, (lower, upper), weights=chain.weights)
        found |= {
            "sum": summarise(chain.mass, chain.weights),
            "upper_limit_error": _limit_error(chain, chain.mass),
            "mass_column": str(chain.mass_column),
            "posterior": curve(*smoothed_density(edges, masses, chain.effective_samples))
            if masses.any()
            else None,
        }
        try:
            chain.require_convergence()
            found["mass_likelihood"] = own_curve(chain)
            estimate = ChainCurve.of(chain)
            found["mass_likelihood"] = found["mass_likelihood"] or estimate.mass_likelihood(
                chain.options.shape
            )
            found["mass_prior"] = str(estimate.spline.data.prior)
            found["shapes"] = {form: describe(estimate.spline.data, form) for form in FORMS}
        except UntrustedError as error:
            if not found.get("mass_likelihood"):
                reasons["odds"] = str(error)
    if chain.ordering is not None and not chain.unconverged and not _is_fixed(chain, chain.ordering):
        found["ordering_odds"] = ordering_odds(chain, chain.ordering)
        reasons.pop("odds", None)
    return ChainReport(
        name=chain.run.name,
        format=chain.run.format,
        files=tuple(part.label for part in chain.run.parts),
        rows=sum(chain.file_rows),
        rows_dropped=chain.rows_dropped,
        burn_in=chain.burn_in,
        r_minus_1=chain.r_minus_1,
        effective_samples=chain.effective_samples,
        converged=chain.unconverged is None,
        sampled=tuple(chain.run.sampled or ()),
        notes=(*filter(None, [chain.unconverged]), *chain.notes),
        reasons=reasons,
        references=references,
        **found,
    )


def ordering_odds(chain: Chain, ordering: Array) -> OrderingOdds:
    """The ratio of the weights of the two orderings, with the error of a chain that switches slowly."""
    is_normal = (ordering > 0).astype(float)
    normal, inverted = float(chain.weights @ is_normal), float(chain.weights @ (1 - is_normal))
    error = error_of_mean(is_normal, chain.weights, independent=chain.independent)
    rarer = min(normal, inverted)
    switches = np.count_nonzero(np.diff(is_normal))
    if rarer**2 > _FEWEST_VISITS * error**2 and (chain.independent or switches >= 2 * _FEWEST_VISITS):
        ln_error = error / (normal * inverted)
        return OrderingOdds(
            bayes_factor=normal / inverted,
            ln_bayes_factor=math.log(normal / inverted),
            bayes_factor_error=normal / inverted * math.sinh(ln_error),
            probability_normal=normal,
        )
    # A chain that never switched may be stuck, however well it explored the ordering that it is in.
    if not (switches or chain.independent):
        return OrderingOdds()
    most = rarer + 2 * error + 3 * max(1 / chain.effective_samples, error**2 / (rarer or 1))
    if most >= 0.5:
        return OrderingOdds()
    bound = (1 - most) / most
    return OrderingOdds(lower_bound=bound) if normal > inverted else OrderingOdds(upper_bound=1 / bound)


def _is_fixed(chain: Chain, ordering: Array) -> bool:
    """As against a sampled ordering that is stuck."""
    sampled = chain.run.sampled
    return sampled is not None and "ordering" not in map(str.lower, sampled) and np.ptp(ordering) == 0


def _limit_error(chain: Chain, mass: Array) -> float:
    limit = weighted_quantiles(mass, chain.weights, (0.95,))[0]
    error = min(error_of_mean(1.0 * (mass > limit), chain.weights, independent=chain.independent), 0.049)
    return float(np.diff(weighted_quantiles(mass, chain.weights, (0.95 - error, 0.95 + error)))[0] / 2)
