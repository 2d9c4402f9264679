"""From observations and options to a fit's result: the part that `fit` and `forecast` share."""

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
import numpy as np

from nuodds.api.fit_options import cosmological_model, whole_number
from nuodds.api.inputs import ModelOptions, part, provenance
from nuodds.api.masses import masses
from nuodds.api.odds import odds
from nuodds.cosmology import mass_schemes
from nuodds.cosmology.chain_output import check_output, write_chain
from nuodds.cosmology.emulator.prediction import Predictor
from nuodds.cosmology.emulator.region import explored_range
from nuodds.cosmology.fit_result import Diagnostics, FitResult, OrderingPosterior, density
from nuodds.cosmology.inference import Inference
from nuodds.cosmology.mass_schemes import MassScheme
from nuodds.cosmology.observations import Observations
from nuodds.cosmology.parameters import numbers
from nuodds.cosmology.posterior import Posterior
from nuodds.cosmology.profile import profile
from nuodds.cosmology.sampling.sampler import DEFAULT_EFFECTIVE_SAMPLES
from nuodds.cosmology.verification import verify
from nuodds.errors import InputError, unknown_name
from nuodds.mass_likelihood import MassLikelihood
from nuodds.options import several
from nuodds.ordering.lightest import lightest_mass_model
from nuodds.ordering.model import build_model
from nuodds.ordering.odds_result import OddsResult
from nuodds.ordering.posterior import random_numbers
from nuodds.ordering.priors import DEFAULT_PRIOR
from nuodds.ordering.tension import FELDMAN_COUSINS
from nuodds.ordering.wording import ln_quoted
from nuodds.progress import Progress
from nuodds.results import Curve, Summary, summarise
from nuodds.spectrum import ORDERINGS

MASS_SCHEMES = ("degenerate", *ORDERINGS, "either")

METHODS = ("arXiv:astro-ph/9911177", "arXiv:2009.01858", "arXiv:1507.02646")
"""CAMB, its non-linear model, and the weight diagnostic."""
_HYPERPARAMETER = "arXiv:1611.07847"
_NOT_STORED = ("executor", "workers", "output", "overwrite")


class Fitting:
    """Checks every option first, so that bad input costs no sampling."""

    def __init__(self, observations: Observations, predictor: Predictor, options: Mapping[str, Any]) -> None:
        self.observations, self.predictor, self.options = observations, predictor, options
        self.model = cosmological_model(options, calibrated=observations.calibrated)
        if not self.model.priors.keys() - {"A_planck"}:
            raise InputError(
                "Every cosmological parameter is fixed, so there is nothing to fit. Drop a --fix."
            )
        self.spectrum_options = part(options, ModelOptions)
        self.oscillation = build_model(**self.spectrum_options).oscillation
        self.mass_scheme = str(options.get("masses", "degenerate")).lower()
        if self.mass_scheme not in MASS_SCHEMES:
            raise unknown_name("choice of --masses", self.mass_scheme, MASS_SCHEMES)
        self.effective_samples = whole_number(
            options, "effective_samples", DEFAULT_EFFECTIVE_SAMPLES, 500, 2_000_000
        )
        self.checks = whole_number(options, "verify", 0, 0, 10_000)
        self.seed = options.get("seed", 0)
        self.rng = random_numbers(self.seed)
        if options.get("profile") and "mnu" not in self.model.priors:
            raise InputError("A profile varies Σ, which is fixed here. Drop --profile or --fix mnu.")
        if "output" in options:
            check_output(options["output"], overwrite=bool(options.get("overwrite")))
        self.schemes = self._schemes()

    def infer(self, progress: Progress) -> Inference:
        posteriors = [
            Posterior(self.model, one, self.observations.terms, self.predictor) for one in self.schemes
        ]
        counted = [self.mass_scheme in (one.ordering, "either") or not one.ordering for one in self.schemes]
        return Inference(posteriors, counted, self.effective_samples, self.rng, progress)

    def mass_likelihood(self, inference: Inference) -> MassLikelihood | None:
        if not (curves := inference.curves()):
            return None
        return MassLikelihood(
            shape=curves[0],
            inverted_shape=curves[1] if len(curves) > 1 else None,
            source=f"{self.observations.name} in {self.model.name}",
            absolute=True,
            data=self.observations.data,
            references=(*self.observations.references, *METHODS),
        )

    def odds_under_one_prior(self, cosmology: MassLikelihood) -> OddsResult:
        prior = (several(self.options.get("prior")) or [DEFAULT_PRIOR])[0]
        return odds(cosmology=cosmology, **self.spectrum_options | {"prior": prior})

    def result_fields(
        self, command: str, progress: Progress, cosmology: MassLikelihood | None = None
    ) -> tuple[dict[str, Any], Inference]:
        """`cosmology` is the L(Σ) to take the odds from, if not this fit's own."""
        inference = self.infer(progress)
        samples, cosmology = inference.samples, cosmology or self.mass_likelihood(inference)
        shown = {name: values for name, values in samples.columns.items() if name not in ("ordering", "chi2")}
        # A derived parameter is constant if all that it depends on is fixed.
        constant = {
            name: values[0] for name, values in shown.items() if np.ptp(values) <= 1e-9 * abs(values[0])
        }
        shown = {name: values for name, values in shown.items() if name not in constant}
        summaries = {name: summarise(values, samples.weights) for name, values in shown.items()}
        densities = {
            name: density(values, samples.weights, summaries[name]) for name, values in shown.items()
        }
        fields: dict[str, Any] = {
            "model": self.model.name,
            "data": self.observations.name,
            "mass_scheme": self.mass_scheme,
            "priors": self.ranges(),
            "fixed": numbers(self.model.fixed | constant),
            "parameters": summaries,
            "densities": densities,
            "ln_evidence": inference.ln_evidence,
            "ln_evidence_error": inference.ln_evidence_error(),
            "effective_samples": inference.effective_samples,
            "diagnostics": _diagnostics(inference, summaries, densities),
            "mass_likelihood": cosmology,
        }
        references = [*self.observations.references, *METHODS]
        if cosmology:
            fields["odds"] = odds(cosmology=cosmology, **self.spectrum_options)
            references += fields["odds"].provenance.references
        if len(self.schemes) > 1:
            fields["masses"] = masses(cosmology=cosmology, seed=self.seed, **self.spectrum_options)
        if self.mass_scheme == "either":
            fields["ordering"] = _ordering_posterior(inference, fields["masses"].prior)
            references.append(_HYPERPARAMETER)
        if self.options.get("profile"):
            top = max(table.sums[-1] for table in inference.curves())
            fields["profile"] = profile(inference.branches[0].posterior, top, self.oscillation)
            references.append(FELDMAN_COUSINS)
        if self.checks:
            fields["verification"] = verify(
                inference,
                self.observations,
                self.checks,
                lambda curve: ln_quoted(*self.odds_under_one_prior(curve).priors.values()),
                cosmology,
                self.rng,
                self.options.get("executor"),
                self.options.get("workers"),
                progress,
            )
        return fields | {"provenance": self._provenance(command, references)}, inference

    def finish(self, result: FitResult, inference: Inference) -> None:
        result.keep(inference.samples)
        if "output" in self.options:
            write_chain(result, self.options["output"])

    def _schemes(self) -> list[MassScheme]:
        top, prior = explored_range(self.predictor.emulator, "mnu")[1], self.model.priors.get("mnu")
        if self.mass_scheme == "degenerate":
            return [mass_schemes.degenerate(prior, top) if prior else mass_schemes.fixed({})]
        if prior is None:
            for ordering in ORDERINGS:
                if ordering == self.mass_scheme:
                    three = mass_schemes.masses_summing_to(
                        self.model.fixed["mnu"], ordering, self.oscillation
                    )
                    return [mass_schemes.fixed(three)]
            raise InputError(
                "With Σ fixed, choose --masses normal or inverted, and compare the two evidences."
            )
        if prior != cosmological_model({}, calibrated=False).priors["mnu"]:
            raise InputError(
                f"With --masses {self.mass_scheme}, --prior and --mass-range set the prior of the masses. "
                "Drop the option that sets one for mnu."
            )
        self.lightest = lightest_mass_model(**self.spectrum_options)
        return [mass_schemes.ordered(self.lightest, ordering, top) for ordering in ORDERINGS]

    def ranges(self) -> dict[str, tuple[float, float]]:
        ranges = {name: (prior.low, prior.high) for name, prior in self.model.priors.items()}
        if len(self.schemes) == 1:
            return ranges
        del ranges["mnu"]
        ends = np.array([self.lightest.bounds(ordering) for ordering in ORDERINGS])
        lightest = {"lightest": (float(ends.min()), float(ends.max()))}
        return ({"ordering": (-1.0, 1.0)} if self.mass_scheme == "either" else {}) | lightest | ranges

    def _provenance(self, command: str, references: Iterable[str]) -> Any:
        stored = {
            key: value for key, value in self.options.items() if key not in _NOT_STORED and value is not False
        }
        record = provenance(command, stored | {"seed": self.seed}, references)
        header = self.predictor.emulator.header
        emulator = f"{self.predictor.emulator.origin}, {header.calls} calls of CAMB {header.camb}"
        return msgspec.structs.replace(
            record, versions=record.versions | {"camb": header.camb, "emulator": emulator}
        )


def _diagnostics(
    inference: Inference, summaries: dict[str, Summary], densities: dict[str, Curve]
) -> Diagnostics:
    runs, samples = [branch.run for branch in inference.branches], inference.samples

    def limit_error(name: str) -> float | None:
        # The share of weight above the limit has the error of a weighted mean; the density gives it units.
        limit = summaries[name].upper_limit or 0.0
        share_error = np.linalg.norm(samples.weights * ((samples.columns[name] > limit) - 0.05))
        height = np.interp(limit, densities[name].x, densities[name].y)
        return float(share_error / height) if height else None

    return Diagnostics(
        evaluations=sum(len(run.weights) for run in runs),
        pareto_k=max(run.pareto_k for run in runs),
        largest_weight=float(samples.weights.max()),
        curve_error=max((run.curve_error for run in runs if run.curve_error is not None), default=None),
        emulator_chi2_error=inference.emulator_chi2_error,
        limit_errors={name: limit_error(name) for name in summaries},
    )


def _ordering_posterior(inference: Inference, prior: str) -> OrderingPosterior:
    normal, inverted = (branch.run.ln_evidence for branch in inference.branches)
    return OrderingPosterior(
        prior=prior,
        probability_normal=float(inference.shares[0]),
        ln_bayes_factor=float(normal - inverted + inference.ln_priors[0] - inference.ln_priors[1]),
        ln_bayes_factor_error=inference.ln_evidence_error(np.array([1.0, -1.0])),
        ln_cosmology_factor=normal - inverted,
    )
