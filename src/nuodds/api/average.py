"""Limits, R functions and ordering odds, marginalised over cosmological models."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

from msgspec import structs

from nuodds.api.chain import Options, chains_in, described, odds_or_reason
from nuodds.api.grid import GridOptions, models_from_fits
from nuodds.api.inputs import ChainOptions, given, part, provenance
from nuodds.chains.average import DI_VALENTINO_2022, ModelPriors, marginalise
from nuodds.chains.average_result import AverageResult
from nuodds.chains.evidence import checked_method, evidence_of
from nuodds.chains.models import SampledModel, model_of
from nuodds.chains.names import canonical
from nuodds.errors import InputError, UntrustedError, flag
from nuodds.options import several
from nuodds.progress import Progress, silent


class AverageOptions(Options, GridOptions, total=False):
    pass


def average(
    *roots: Any,
    model_prior: ModelPriors | None = None,
    parameter: str | Iterable[str] | None = None,
    same_data: bool = False,
    evidence: str = "auto",
    seed: int = 0,
    progress: Progress = silent,
    **options: Unpack[AverageOptions],
) -> AverageResult:
    """Model probabilities, and posteriors, R(Σ) and ordering odds marginalised over the models.

    Each root is one model's chain on the same data, in any form that `chain` takes, and `chain`'s options
    apply. `model_prior` gives weights by name or in order (default: equal). `parameter` adds to what is
    tabulated. `same_data` overrules files that name different likelihoods.

    With `data` in place of roots, `models` (sets by name, or lists such as "mnu+w+wa") are fitted here, with
    `fit`'s options, on `workers` processes or an `executor`. A killed run resumes.
    """
    chosen, parameters = given(options, AverageOptions), several(parameter)
    model_prior = model_prior if isinstance(model_prior, Mapping) else several(model_prior)
    if "data" in chosen:
        _refuse_options(
            ["a chain"] * len(roots) + list(part(chosen, ChainOptions)), "does not go with --data"
        )
        models, references = models_from_fits(chosen, seed, progress)
    else:
        _refuse_options(list(part(chosen, GridOptions)), "needs --data, which names what to fit")
        models, references = _models_from_chains(
            roots, chosen, parameters, checked_method(evidence), seed, progress
        )
    own: dict[str, Any] = {
        "model_prior": model_prior,
        "parameter": parameters,
        "same_data": same_data,
        "seed": seed,
    }
    recorded = {"roots": described(roots), "evidence": evidence, **own, **chosen}
    recorded = {
        key: value for key, value in recorded.items() if key not in ("executor", "workers", "checkpoint")
    }
    result = marginalise(models, provenance("average", recorded, [DI_VALENTINO_2022, *references]), **own)
    return with_odds(result, chosen)


def with_odds(result: AverageResult, options: Mapping[str, Any]) -> AverageResult:
    """Add the odds from the marginalised L(Σ), or the reason why there are none."""
    if result.mass_likelihood is None:
        return result
    odds, reasons = odds_or_reason(result.mass_likelihood, "a model", options)
    references = dict.fromkeys([*result.provenance.references, *(odds.provenance.references if odds else ())])
    cited = structs.replace(result.provenance, references=tuple(references))
    return structs.replace(result, odds=odds, reasons=result.reasons | reasons, provenance=cited)


def _refuse_options(names: list[str], reason: str) -> None:
    if names:
        first = names[0] if " " in names[0] else flag(names[0])
        raise InputError(
            f"Models come from chains or from fits, and {first} {reason}. Choose one of the two."
        )


def _models_from_chains(
    roots: Sequence[Any],
    options: Mapping[str, Any],
    wanted: list[str],
    method: str,
    seed: int,
    progress: Progress,
) -> tuple[list[SampledModel], list[str]]:
    models, refusals = [], []
    references: list[str] = []
    seen: set[Path] = set()
    for chain in chains_in(roots, options, progress):
        if (file := Path(chain.run.parts[0].label).resolve()) in seen and file.is_file():
            raise InputError(
                f"{chain.run.parts[0].label} is given twice. Give each model once, or use --model-prior."
            )
        seen.add(file)
        chain.require_convergence()
        try:
            evidence = evidence_of(chain, method, seed)
            references += evidence.references
        except UntrustedError as error:
            evidence = None
            refusals.append(f"{chain.run.name} has no evidence, which averaging needs. {error}")
        models.append(model_of(chain, evidence, [canonical(name) for name in wanted]))
        if refusals and len(models) > 1:
            raise UntrustedError(refusals[0])
    return models, references
