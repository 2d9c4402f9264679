"""One fit: sample each mass scheme, join them, and check the emulator over the result."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nuodds.cosmology.emulator.region import (
    MOST_CHI2_ERROR,
    OutsideRegion,
    least_familiar,
    refuse_outside,
    refuse_priors_outside,
)
from nuodds.cosmology.parameters import DERIVED, Point
from nuodds.cosmology.posterior import EVALUATED, Posterior
from nuodds.cosmology.sampling.curve import polynomials
from nuodds.cosmology.sampling.sampler import Run, sample
from nuodds.cosmology.sampling.weights import effective_size, normalised, resample
from nuodds.mass_likelihood import Tabulated
from nuodds.progress import Progress, silent
from nuodds.results import Array

_PROBES = 200
_TABLE_ROWS = 240
_BELOW_FLOOR = 0.003
"""How far a curve is continued under its best-fit floor, in eV, to cover the splittings' errors."""


@dataclass(frozen=True)
class Samples:
    """Independent weighted samples of a posterior."""

    columns: dict[str, Array]
    weights: Array
    """They sum to 1."""
    ln_posterior: Array
    """ln of the likelihood times the normalised prior."""


@dataclass(frozen=True)
class Branch:
    """The part of a fit in one mass scheme."""

    posterior: Posterior
    run: Run
    probe_sums: Array
    probe_errors: Array
    """(replica, probe): the change in χ² under each draw of the emulator's error. The first _PROBES probes follow
    the posterior, and any more are spread evenly over Σ."""

    @classmethod
    def sampled(
        cls, posterior: Posterior, wanted: int, rng: np.random.Generator, progress: Progress
    ) -> "Branch":
        run = sample(posterior, wanted, rng, progress)
        draws, probes = run.draws, resample(run.weights, _PROBES, rng)
        if run.curve and posterior.axis:
            probes = np.append(probes, resample(run.even_weights, _PROBES, rng))
        theory = posterior.theory(draws.values[:, probes], draws.mass[probes])
        chi2 = posterior.replica_chi2(theory)
        sums = np.broadcast_to(theory.point["mnu"], len(probes))
        return cls(posterior, run, sums, chi2 - draws.evaluated[EVALUATED.index("chi2"), probes])

    def samples(self) -> Samples:
        kept = np.flatnonzero(self.run.weights > 1e-7 / len(self.run.weights))
        draws, posterior = self.run.draws, self.posterior
        mass, evaluated = (
            draws.mass[kept],
            dict(zip(EVALUATED, draws.evaluated.take(kept, axis=1), strict=True)),
        )
        columns: Point = {}
        ln_posterior = evaluated["ln_density"]
        if posterior.axis:
            ln_posterior = ln_posterior + posterior.axis.ln_prior(mass)
            columns = posterior.scheme.masses(mass)
        if ordering := posterior.scheme.ordering:
            sign = np.full(len(kept), 1.0 if ordering == "normal" else -1.0)
            columns = {"mnu": columns["mnu"], "ordering": sign, "lightest": mass} | columns
        columns |= dict(zip(posterior.names, draws.values.take(kept, axis=1), strict=True))
        columns |= {name: evaluated[name] for name in (*DERIVED, "chi2")}
        return Samples(columns, self.run.weights[kept], ln_posterior)


class Inference:
    """`posteriors` holds one scheme, or the two orderings; `counted` says which belong to the posterior."""

    def __init__(
        self,
        posteriors: Sequence[Posterior],
        counted: Sequence[bool],
        effective_samples: int,
        rng: np.random.Generator,
        progress: Progress = silent,
    ) -> None:
        self.emulator = posteriors[0].predictor.emulator
        self.model = posteriors[0].model
        self.fixed_masses = {} if posteriors[0].axis else posteriors[0].scheme.masses(np.zeros(1))
        refuse_outside(self.emulator, self.model.fixed)
        refuse_priors_outside(self.emulator, self.model)
        self.branches = [
            Branch.sampled(posterior, effective_samples if counts else effective_samples // 10, rng, progress)
            for posterior, counts in zip(posteriors, counted, strict=True)
        ]
        ln_chances = np.where(counted, [posterior.scheme.ln_chance for posterior in posteriors], -np.inf)
        self.ln_priors = ln_chances - np.logaddexp.reduce(ln_chances)
        """ln probability of each branch before cosmology."""
        ln_joint = self.ln_priors + [branch.run.ln_evidence for branch in self.branches]
        self.ln_evidence = float(np.logaddexp.reduce(ln_joint))
        self.shares = normalised(ln_joint)
        self._refuse_if_untrusted()

    @cached_property
    def samples(self) -> Samples:
        parts = [
            (branch.samples(), share, ln_prior)
            for branch, share, ln_prior in zip(self.branches, self.shares, self.ln_priors, strict=True)
            if share > 0
        ]
        return Samples(
            {
                name: np.concatenate([part.columns[name] for part, *_ in parts])
                for name in parts[0][0].columns
            },
            np.concatenate([part.weights * share for part, share, _ in parts]),
            np.concatenate([part.ln_posterior + ln_prior for part, _, ln_prior in parts]),
        )

    @property
    def effective_samples(self) -> float:
        return effective_size(self.samples.weights)

    @cached_property
    def emulator_chi2_error(self) -> float:
        squares = [np.mean(branch.probe_errors[:, :_PROBES] ** 2) for branch in self.branches]
        return float(np.sqrt(self.shares @ squares))

    def ln_evidence_error(self, factors: Array | None = None) -> float:
        """The sampling and emulator error of the branches' ln Z times `factors`: by default, of the whole ln Z."""
        factors = self.shares if factors is None else factors
        sampling = factors * [branch.run.ln_evidence_error for branch in self.branches]
        shifts = factors @ [branch.probe_errors[:, :_PROBES].mean(axis=1) / 2 for branch in self.branches]
        return float(np.sqrt(sampling @ sampling + np.mean(shifts**2)))

    def curves(self) -> list[Tabulated]:
        """ln L(Σ) of each branch, absolute, with the branches' own sampling errors and the emulator's shared one."""
        fitted = [(branch, branch.run.curve) for branch in self.branches if branch.run.curve]
        tables = []
        for branch, curve in fitted:
            low, high = (
                max(curve.span[0] - _BELOW_FLOOR, 0),
                min(curve.span[1], self.emulator.header.region["mnu"][1]),
            )
            sums = (low + 0.3) * ((high + 0.3) / (low + 0.3)) ** np.linspace(0, 1, _TABLE_ROWS) - 0.3
            sums[0] = low
            modes = [
                curve.deviations(sums) if c is curve else np.zeros((len(c.modes), len(sums)))
                for _, c in fitted
            ]
            trend = np.linalg.lstsq(
                polynomials(branch.probe_sums, curve.span, 3), branch.probe_errors.T, rcond=None
            )[0]
            modes.append(
                (polynomials(sums, curve.span, 3) @ trend).T / (2 * np.sqrt(len(branch.probe_errors)))
            )
            tables.append(
                Tabulated(
                    sums=tuple(sums.tolist()),
                    ln_likelihood=tuple(curve.ln(sums).tolist()),
                    deviations=tuple(map(tuple, np.vstack(modes).round(6).tolist())),
                )
            )
        return tables

    def _refuse_if_untrusted(self) -> None:
        samples = self.samples
        refuse_outside(self.emulator, self.model.fixed | samples.columns, samples.weights)
        if not self.emulator_chi2_error <= MOST_CHI2_ERROR:
            name = least_familiar(self.emulator, self.model.fixed | samples.columns, samples.weights)
            raise OutsideRegion(
                f"The emulator's χ² is uncertain by {self.emulator_chi2_error:.2g} over this posterior, which lies "
                f"where few CAMB calls validate it, above all in {name}."
            )
