"""One cosmological model's posterior, as model averaging takes it from a chain or from a fit."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from nuodds.chains.chain import Chain
from nuodds.chains.likelihood import ChainCurve, own_curve
from nuodds.chains.mass_column import fixed_mass
from nuodds.chains.mass_prior import mass_prior_of
from nuodds.chains.names import EXTENSIONS, MASS_SUM, canonical
from nuodds.chains.priors import UNKNOWN, Prior
from nuodds.chains.run import Evidence
from nuodds.errors import UntrustedError
from nuodds.mass_likelihood import MassLikelihood
from nuodds.results import Array


@dataclass(frozen=True, eq=False, kw_only=True)
class SampledModel:
    """Parameters go by CAMB's names, so that Σ is `mnu`."""

    name: str
    ln_evidence: float | None
    """None will do only for a model that stands alone."""
    ln_evidence_error: float | None
    samples: Mapping[str, Array]
    weights: Array
    fixed: Mapping[str, float] = field(default_factory=dict)
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """Prior ranges of the sampled parameters. One of `samples` that is not here counts as derived."""
    mass_likelihood: MassLikelihood | None = None
    """Estimated from the samples if it is not given."""
    mass_prior: Prior | None = None
    """Flat on `ranges["mnu"]` if it is not given."""
    data: tuple[str, ...] = ()
    data_naming: str = "nuodds"
    """Whose names `data` holds; only names of one kind can be compared."""
    independent: bool = True
    """False for the rows of a Markov chain, in their order."""
    notes: tuple[str, ...] = ()

    def prior_on_mass(self) -> Prior | None:
        prior = self.mass_prior or (Prior(*self.ranges[MASS_SUM]) if MASS_SUM in self.ranges else None)
        return None if prior is None or prior.form == UNKNOWN else prior


def model_of(chain: Chain, evidence: Evidence | None, wanted: Sequence[str] = ()) -> SampledModel:
    """A chain's sampled parameters, with any derived ones that are `wanted` or that other models may free."""
    run, (rows, points) = chain.run, chain.thinned
    mass_name = chain.mass_column and chain.mass_column.name
    samples, ranges = {}, {}
    for name, values in zip(run.sampled or (), points.T, strict=True):
        if name != mass_name:
            prior = run.priors.get(name, Prior())
            samples[canonical(name)], ranges[canonical(name)] = values, (prior.lower, prior.upper)
    derived = [
        name for name in run.columns if canonical(name) in {*EXTENSIONS, *wanted} - {*samples, MASS_SUM}
    ]
    for name, values in zip(derived, chain.values(derived, rows).T, strict=True):
        if np.isfinite(values).all():
            samples[canonical(name)] = values
            if run.sampled is None:
                ranges[canonical(name)] = (-math.inf, math.inf)
    fixed = {canonical(name): value for name, value in run.fixed.items()}
    fixed |= {name: float(values[0]) for name, values in samples.items() if np.ptp(values) == 0}
    samples = {name: values for name, values in samples.items() if np.ptp(values) > 0}

    curve, mass_prior, notes = own_curve(chain), None, list(chain.notes)
    if chain.mass is not None:
        samples[MASS_SUM], ranges[MASS_SUM] = chain.mass[rows], (0.0, math.inf)
        try:
            mass_prior = mass_prior_of(chain)[0]
            curve = curve or ChainCurve.of(chain).mass_likelihood(chain.options.shape)
            ranges[MASS_SUM] = (mass_prior.lower, mass_prior.upper)
            notes.insert(0, f"Σ = {chain.mass_column}, prior {mass_prior}.")
        except UntrustedError as error:
            notes.append(str(error))
        # A floor stands in for an ordering only where the masses are not already split by one.
        if mass_prior is None or chain.ordering is not None or (run.chi2 and "lightest" in ranges):
            mass_prior = Prior(form=UNKNOWN)
    elif (value := fixed_mass(run)) is not None:
        fixed[MASS_SUM] = value
    return SampledModel(
        name=run.name,
        ln_evidence=evidence.ln if evidence else None,
        ln_evidence_error=evidence.error if evidence else None,
        samples=samples,
        weights=chain.weights[rows],
        fixed={name: value for name, value in fixed.items() if name not in samples},
        ranges={name: bounds for name, bounds in ranges.items() if name in samples},
        mass_likelihood=curve,
        mass_prior=mass_prior,
        data=run.data,
        data_naming=run.format.split()[0],
        independent=chain.independent,
        notes=tuple(notes),
    )
