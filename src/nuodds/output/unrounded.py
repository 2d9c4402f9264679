"""The numbers behind the table cells that a result words for itself, such as '0.064 ± 0.002'."""

import math
from collections.abc import Iterator
from typing import Any

from nuodds.chains.average_result import AverageResult, Constraint
from nuodds.chains.names import MASS_SUM
from nuodds.chains.result import ChainResult
from nuodds.cosmology.fit_result import FitResult, ForecastResult
from nuodds.ordering.double_beta_result import Discovery, DoubleBetaResult
from nuodds.ordering.odds_result import OddsResult
from nuodds.ordering.wording import odds_cell, ratio
from nuodds.output.sources import held
from nuodds.results import Result
from nuodds.tables import Cell

Row = dict[str, Cell]
Rows = Iterator[tuple[str, Row]]

_ODDS = "Odds, normal : inverted"
_SUMMARY = {"mean": "mean", "sd": "sd", "2.5%": "lower", "97.5%": "upper", "95% below": "upper_limit"}
_CONSTRAINT = ("mean", "sd", "lower_68", "upper_68", "lower_limit", "upper_limit")


def unrounded(result: Result) -> dict[str, list[Row]]:
    """By table title and then by row: the cells to replace or add."""
    rows: list[tuple[str, Row]] = []
    if isinstance(result, ChainResult):
        rows += _of_chains(result)
    elif odds := held(result, OddsResult):
        rows += [(_ODDS, _probability(one)) for one in odds.priors.values()]
    if isinstance(result, FitResult):
        rows += _of_fit(result)
    if isinstance(result, AverageResult):
        rows += _of_average(result)
    if reach := held(result, DoubleBetaResult):
        rows += [("Chance of a 3σ discovery (%)", _percentages(one)) for one in reach.experiments.values()]
    # The result of `reproduce` lives in a higher layer, so its type cannot be named here.
    for paper in getattr(result, "papers", {}).values():
        rows += [(paper.title, {"±": row.computed_error}) for row in paper.rows]
    if today := getattr(result, "today", None):
        rows += [("Today's constraints", {"±": one.error}) for one in today.values]
    tables: dict[str, list[Row]] = {}
    for title, row in rows:
        tables.setdefault(title, []).append(row)
    return tables


def _probability(odds: Any) -> Row:
    if odds.probability_normal is None:
        return {}
    return {"error": math.sinh(odds.ln_bayes_factor_error), "P(normal)": odds.probability_normal}


def _percentages(found: Discovery) -> Row:
    by_set = found.matrix_elements.values() or [found.discovery_probability]
    shares = {
        "chance": found.discovery_probability,
        "error": found.error,
        "least": min(by_set),
        "most": max(by_set),
    }
    return {
        key: 100 * p
        for key, p in (shares | {"if normal": found.normal, "if inverted": found.inverted}).items()
    }


def _with_error(column: str, value: Cell, error: Cell) -> Row:
    return {column: value, f"{column} error": error}


def _of_fit(result: FitResult) -> Rows:
    for summary in result.parameters.values():
        yield "Parameters", {column: getattr(summary, key) for column, key in _SUMMARY.items()}
    if result.ordering:
        yield "The ordering as a parameter of the fit", _probability(result.ordering)
    if isinstance(result, ForecastResult) and (scan := result.expected_odds):
        for ln in (*scan.normal.y, *scan.inverted.y):
            yield "Expected odds, normal : inverted", {"cosmology factor": ratio(ln)}


def _of_chains(result: ChainResult) -> Rows:
    for chain in result.chains:
        limit = _with_error(
            "95% limit (eV)", chain.sum.upper_limit if chain.sum else None, chain.upper_limit_error
        )
        yield "Limits and evidence", limit | _with_error("ln Z", chain.ln_evidence, chain.ln_evidence_error)
        if own := chain.ordering_odds:
            yield _ODDS, _with_error("odds", own.bayes_factor or str(own), own.bayes_factor_error)
        elif chain.odds:
            for odds in chain.odds.priors.values():
                yield _ODDS, _with_error("odds", odds_cell(odds), odds.bayes_factor_error)
        elif "odds" in chain.reasons:
            yield _ODDS, {}


def _of_average(result: AverageResult) -> Rows:
    shown = {*result.posteriors, *(name for model in result.models for name in model.parameters)}

    def constraints(parameters: dict[str, Constraint]) -> Row:
        return {
            f"{'Σ (eV)' if name == MASS_SUM else name} {key}": getattr(constraint, key)
            for name, constraint in parameters.items()
            for key in _CONSTRAINT
            if name in shown
        }

    for model in result.models:
        yield "Model probabilities", _with_error("ln Z", model.ln_evidence, model.ln_evidence_error)
        spectra: list[Any] = list(model.spectra.values()) or [model]
        for row in spectra:
            ln_b = _with_error("ln B", row.ln_bayes_factor, row.ln_bayes_factor_error)
            yield "Constraints by model", {"model": model.name} | ln_b | constraints(row.parameters)
    yield "Constraints by model", constraints(result.marginalised)
    for belief in filter(None, [*(model.relative_belief for model in result.models), result.relative_belief]):
        crossings: Row = {}
        for column, crossing in zip(
            ("R < 1/e above (eV)", "R < 1/e³ above (eV)"), belief.crossings, strict=True
        ):
            crossings |= _with_error(column, crossing.sum, crossing.error)
        yield "Limits that no prior on Σ affects: R = L(Σ)/L(reference)", crossings
