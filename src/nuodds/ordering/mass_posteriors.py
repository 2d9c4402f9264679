"""Posteriors of Σ, the masses, their fractions, m_β and m_ββ, in each ordering and over both."""

import math

import numpy as np

from nuodds.mass_likelihood import Tabulated
from nuodds.ordering.distribution import Distribution, rounded
from nuodds.ordering.draws import BATCH, draw
from nuodds.ordering.laboratory import LaboratoryData
from nuodds.ordering.lightest import LightestMassModel
from nuodds.ordering.masses_result import LABELS, JointDensity, MassPosterior, Regions
from nuodds.ordering.model import Model
from nuodds.ordering.posterior import Posterior
from nuodds.results import Array
from nuodds.spectrum import ORDERINGS, Ordering

_JOINT_BINS = 48

Shares = dict[Ordering, float]
ByOrdering = dict[Ordering, dict[str, Distribution]]


def mass_posteriors(model: Model, posterior: Posterior, rng: np.random.Generator) -> dict[str, MassPosterior]:
    """Keyed `normal`, `inverted` and `marginalised`."""
    after: ByOrdering = {}
    before: ByOrdering = {}
    for ordering, draws in posterior.draws.items():
        branch = model.branch(posterior.prior, ordering)
        no_data = draw(branch, branch.before_data, None, LaboratoryData(), rng, BATCH // 4)
        for distributions, source in ((after, draws), (before, no_data)):
            quantities = source.quantities.items()
            distributions[ordering] = {key: Distribution.of(x, source.weights) for key, x in quantities}
    oscillations = LightestMassModel(model, posterior.prior)
    prior_shares = {ordering: math.exp(oscillations.ln_ordering(ordering)) for ordering in ORDERINGS}

    def describe(probability: float, shares: Shares, prior_shares: Shares) -> MassPosterior:
        mixed = _mixed(after, shares)
        effective = 1 / sum(share**2 / posterior.draws[o].effective for o, share in shares.items())
        return MassPosterior(
            probability=probability,
            **{key: distribution.summary() for key, distribution in mixed.items()},
            effective_samples=effective,
            sum_limit_error=_sum_limit_error(posterior, after, shares, mixed["sum"], effective),
            regions={key: Regions(p68=d.region(0.68), p95=d.region(0.95)) for key, d in mixed.items()},
            densities={key: distribution.density() for key, distribution in mixed.items()},
            prior_densities={key: d.density() for key, d in _mixed(before, prior_shares).items()},
            joint=_joint(posterior, shares, mixed),
        )

    return {
        **{o: describe(posterior.probabilities[o], {o: 1.0}, {o: 1.0}) for o in ORDERINGS},
        "marginalised": describe(1.0, posterior.probabilities, prior_shares),
    }


def equal_samples(posterior: Posterior, size: int, rng: np.random.Generator) -> dict[str, tuple[float, ...]]:
    draws = posterior.draws
    weights = np.concatenate([posterior.probabilities[o] * draws[o].weights for o in ORDERINGS])
    # Systematic resampling repeats a draw as little as the weights allow.
    below = np.cumsum(weights)
    picks = rng.permutation(np.searchsorted(below, (np.arange(size) + rng.random()) / size * below[-1]))
    columns = {key: np.concatenate([draws[o].quantities[key] for o in ORDERINGS])[picks] for key in LABELS}
    columns["normal"] = (picks < len(draws["normal"].weights)).astype(float)
    return {key: tuple(column.tolist()) for key, column in columns.items()}


def _mixed(distributions: ByOrdering, shares: Shares) -> dict[str, Distribution]:
    if len(shares) == 1:
        return distributions[next(iter(shares))]
    return {key: Distribution.mixture((shares[o], distributions[o][key]) for o in shares) for key in LABELS}


def _joint(posterior: Posterior, shares: Shares, mixed: dict[str, Distribution]) -> JointDensity:
    edges = [mixed[key].edges(_JOINT_BINS) for key in ("sum", "m_bb")]
    counts = np.zeros((_JOINT_BINS, _JOINT_BINS))
    for ordering, share in shares.items():
        draws = posterior.draws[ordering]
        counts += share * np.histogram2d(draws.spectra.total, draws.m_bb, edges, weights=draws.weights)[0]
    density = rounded(counts / np.outer(*map(np.diff, edges)))
    return JointDensity(
        sum_edges=tuple(edges[0].tolist()),
        m_bb_edges=tuple(edges[1].tolist()),
        density=tuple(map(tuple, density.tolist())),
    )


def _sum_limit_error(
    posterior: Posterior, distributions: ByOrdering, shares: Shares, total: Distribution, effective: float
) -> float:
    step = math.sqrt(0.95 * 0.05 / effective)
    sampling = np.diff(total.quantiles((0.95 - step, 0.95 + step)))[0] / 2
    shapes = {ordering: posterior.curves[ordering].shape for ordering in shares}
    tables = {o: shape for o, shape in shapes.items() if isinstance(shape, Tabulated) and shape.deviations}
    thin = {ordering: distributions[ordering]["sum"].thinned() for ordering in shares}

    def limit(row: int, sign: int) -> Array:
        parts = []
        for ordering, part in thin.items():
            table = tables.get(ordering)
            change = np.interp(part.values, table.sums, table.deviations[row]) if table else 0.0
            weights = part.weights * np.exp(np.clip(sign * change, -300, 300))
            parts.append((shares[ordering], Distribution(part.values, weights)))
        return Distribution.mixture(parts).quantiles((0.95,))[0]

    rows = min((len(table.deviations) for table in tables.values()), default=0)
    return math.hypot(sampling, *((limit(row, 1) - limit(row, -1)) / 2 for row in range(rows)))
