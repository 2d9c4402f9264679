"""Limits, diagnostics, evidence and odds of users' chains."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Unpack

from msgspec import structs

from nuodds.api.inputs import ChainOptions, ModelOptions, given, part, provenance
from nuodds.api.odds import odds
from nuodds.chains.chain import Chain
from nuodds.chains.evidence import checked_method
from nuodds.chains.likelihood import JIMENEZ_2026, require_normal_floor
from nuodds.chains.loading import prepare, runs_of
from nuodds.chains.options import chain_options
from nuodds.chains.report import report_on
from nuodds.chains.result import ChainResult
from nuodds.errors import InputError, NuoddsError
from nuodds.mass_likelihood import MassLikelihood
from nuodds.ordering.model import build_model
from nuodds.ordering.odds_result import OddsResult
from nuodds.progress import Progress, silent


class Options(ChainOptions, ModelOptions, total=False):
    pass


def chain(
    *roots: Any,
    evidence: str = "auto",
    seed: int = 0,
    progress: Progress = silent,
    **options: Unpack[Options],
) -> ChainResult:
    """The limit on Σ, convergence, ln Z, fitted shapes of L(Σ) and ordering odds of each chain.

    A root is a path (a run's root, one of its files, a folder of runs, or a table), an array of Σ, a pair
    (Σ, weights), a mapping or data frame of columns, or GetDist's or anesthetic's samples. `evidence` is
    `auto`, `samples`, `nearest-neighbour` or `none`. `burn_in`, `mass_column`, `degeneracy`, `mass_prior`,
    `prior_range`, `sampled` and `stored` settle what the files leave unsaid, and `shape` picks the estimate of
    L(Σ). The other options are those of `odds`.
    """
    chosen, method = given(options, Options), checked_method(evidence)
    reports, references = [], []
    for loaded in chains_in(roots, chosen, progress):
        report = report_on(loaded, method, seed)
        if report.sum is None and report.ln_evidence is None and report.ordering_odds is None:
            raise InputError(report.reasons["sum"])
        if report.mass_likelihood and not report.ordering_odds:
            its_odds, reasons = odds_or_reason(report.mass_likelihood, report.name, chosen)
            report = structs.replace(report, odds=its_odds, reasons=report.reasons | reasons)
        reports.append(report)
        references += [*report.references, *[JIMENEZ_2026] * bool(report.shapes)]
        references += report.odds.provenance.references if report.odds else ()
    recorded = {"roots": described(roots), "evidence": evidence, "seed": seed, **chosen}
    return ChainResult(provenance=provenance("chain", recorded, references), chains=tuple(reports))


def chains_in(roots: Sequence[Any], options: Mapping[str, Any], progress: Progress) -> Iterator[Chain]:
    """Every run that the roots name, under a name of its own, one at a time."""
    reading = chain_options(**part(options, ChainOptions))
    runs = [run for root in _flattened(roots) for run in runs_of(root)]
    if not runs:
        raise InputError("No chain is given. Give the root, a file or the folder of one.")
    names = [run.name for run in runs]
    for i, run in enumerate(runs):
        if names.count(run.name) > 1:
            run.name += f"#{names[: i + 1].count(run.name)}"
    for done, run in enumerate(runs):
        progress("Reading chains", done, len(runs))
        yield prepare(run, reading)


def odds_or_reason(
    curve: MassLikelihood, name: str, options: Mapping[str, Any]
) -> tuple[OddsResult | None, dict[str, str]]:
    """A curve that gives no odds spoils nothing else in a result, but a bad option does."""
    model_options = part(options, ModelOptions)
    try:
        require_normal_floor(curve, name)
        return odds(cosmology=curve, **model_options), {}
    except NuoddsError as error:
        build_model(**model_options)
        return None, {"odds": str(error)}


def described(roots: Sequence[Any]) -> list[str]:
    """Paths as they were given; samples in memory by their type."""
    paths = str | os.PathLike
    return [os.fspath(root) if isinstance(root, paths) else type(root).__name__ for root in _flattened(roots)]


def _flattened(roots: Sequence[Any]) -> Sequence[Any]:
    """A list of roots may stand for its items; a list of numbers is one chain."""
    is_list = (
        len(roots) == 1
        and isinstance(roots[0], list)
        and not all(isinstance(x, int | float) for x in roots[0])
    )
    return roots[0] if is_list else roots
