"""The result of `average`."""

from typing import Literal

import msgspec

from nuodds.chains.names import MASS_SUM
from nuodds.chains.result import decimals_for, with_error
from nuodds.mass_likelihood import MassLikelihood
from nuodds.ordering.odds_result import OddsResult
from nuodds.results import Curve, Record, Result, Summary
from nuodds.tables import Cell, Table, format_cell


class Constraint(Summary, frozen=True, kw_only=True):
    """A summary with the central 68% interval, and the form in which a table quotes it."""

    lower_limit: float
    lower_68: float
    upper_68: float
    quoted_as: Literal["interval", "upper limit", "lower limit"]
    upper_limit_error: float | None = None
    mean_error: float | None = None

    def __str__(self) -> str:
        if self.quoted_as != "interval" or self.mean is None:
            is_lower = self.quoted_as == "lower limit"
            return f"{'>' if is_lower else '<'} {format_cell(self.lower_limit if is_lower else self.upper_limit)}"
        plus, minus = self.upper_68 - self.mean, self.mean - self.lower_68
        # A point mass can hold the whole 68%.
        if min(plus, minus) <= 0 or abs(plus - minus) < 0.1 * (plus + minus) or (self.sd or 0) < 1e-5:
            return with_error(self.mean, self.sd)
        places = decimals_for(min(plus, minus))
        return f"{self.mean:.{places}f} +{plus:.{places}f} −{minus:.{places}f}"


class Crossing(Record, frozen=True, kw_only=True):
    """The Σ above which ln R stays below `ln_ratio`; None if L(Σ) ends first."""

    ln_ratio: int
    sum: float | None
    error: float | None


class RelativeBelief(Record, frozen=True, kw_only=True):
    """R(Σ) = L(Σ)/L(reference), which no prior on Σ affects."""

    reference: float
    ratio: Curve
    crossings: tuple[Crossing, ...]


class SpectrumRow(Record, frozen=True, kw_only=True):
    """A model with its prior on Σ cut at `floor` and normalised again."""

    floor: float | None
    ln_bayes_factor: float
    """ln(Z_best/Z), so larger is worse."""
    ln_bayes_factor_error: float
    parameters: dict[str, Constraint]


class ModelReport(Record, frozen=True, kw_only=True):
    name: str
    ln_evidence: float | None
    ln_evidence_error: float | None
    ln_bayes_factor: float
    """ln(Z_best/Z)."""
    ln_bayes_factor_error: float
    prior_probability: float
    probability: float
    probability_error: float
    parameters: dict[str, Constraint]
    """The free ones among the usual extensions and those asked for."""
    fixed: dict[str, float]
    spectra: dict[str, SpectrumRow]
    """`degenerate` (the model's own prior), `normal` and `inverted`, where Σ is free."""
    relative_belief: RelativeBelief | None
    posteriors: dict[str, Curve]
    notes: tuple[str, ...]


class Marginal(Record, frozen=True, kw_only=True):
    """A marginalised posterior to draw. The density's area and the point masses add up to one."""

    density: Curve
    point_masses: tuple[tuple[float, float], ...]
    """Pairs of a fixed value and its probability."""


class AverageResult(Result, frozen=True, kw_only=True, tag="average"):
    """Limits marginalised over cosmological models."""

    models: tuple[ModelReport, ...]
    marginalised: dict[str, Constraint]
    posteriors: dict[str, Marginal]
    relative_belief: RelativeBelief | None = None
    mass_likelihood: MassLikelihood | None = None
    """Over the models in which Σ is free."""
    odds: OddsResult | None = None
    reasons: dict[str, str] = msgspec.field(default_factory=dict)
    """Why `odds` is null."""

    def headline(self) -> str:
        best = max(self.models, key=lambda model: model.probability)
        said = [
            f"{name} {_relation(self.marginalised[name])}" for name in ("nnu",) if name in self.posteriors
        ]
        if total := self.marginalised.get(MASS_SUM):
            said.insert(0, f"Σ < {with_error(total.upper_limit, total.upper_limit_error)} eV (95%)")
        count = f"{len(self.models)} model{'s' * (len(self.models) > 1)}"
        return (
            f"Marginalised over {count}{': ' * bool(said)}{', '.join(said)}. The most probable is {best.name}, "
            f"at {with_error(best.probability, round(best.probability_error, 6))}."
        )

    def tables(self) -> list[Table]:
        tables = [self._constraints(), self._probabilities(), self._beliefs()]
        return [table for table in tables if table.rows] + (self.odds.tables() if self.odds else [])

    def _constraints(self) -> Table:
        names = list(
            dict.fromkeys([*self.posteriors, *(n for model in self.models for n in model.parameters)])
        )

        def cells(parameters: dict[str, Constraint]) -> list[Cell]:
            return [_quoted(name, parameters[name]) if name in parameters else None for name in names]

        rows: list[tuple[Cell, ...]] = []
        for model in self.models:
            spectra: dict[str, SpectrumRow | ModelReport] = {**model.spectra} or {"": model}
            for i, (spectrum, row) in enumerate(spectra.items()):
                error = row.ln_bayes_factor_error
                ln_b = f"{row.ln_bayes_factor:.2f}" + f" ± {error:.2f}" * (error >= 0.005)
                rows.append((model.name * (i == 0), spectrum, ln_b, *cells(row.parameters)))
        rows.append(("marginalised", "", None, *cells(self.marginalised)))
        notes = [
            "ln B is ln(Z_best/Z). Errors are 68% and limits one-tailed 95%. Normal and inverted are the same "
            "masses with Σ above 0.06 and 0.1 eV. A model that fixes a parameter enters the last row at that value."
        ]
        notes += [f"No odds. {self.reasons['odds']}"] if "odds" in self.reasons else []
        columns = ("model", "masses", "ln B", *("Σ (eV)" if name == MASS_SUM else name for name in names))
        return Table("Constraints by model", columns, tuple(rows), tuple(notes))

    def _probabilities(self) -> Table:
        rows = tuple(
            (
                model.name,
                None if model.ln_evidence is None else with_error(model.ln_evidence, model.ln_evidence_error),
                model.prior_probability,
                model.probability,
                model.probability_error,
            )
            for model in self.models
        )
        notes = tuple(f"{model.name}: {' '.join(model.notes)}" for model in self.models if model.notes)
        return Table("Model probabilities", ("model", "ln Z", "prior", "probability", "error"), rows, notes)

    def _beliefs(self) -> Table:
        beliefs = [
            *((m.name, m.relative_belief) for m in self.models),
            ("marginalised", self.relative_belief),
        ]
        rows: tuple[tuple[Cell, ...], ...] = tuple(
            (name, belief.reference, *(with_error(c.sum, c.error) for c in belief.crossings))
            for name, belief in beliefs
            if belief
        )
        columns = ("model", "reference (eV)", "R < 1/e above (eV)", "R < 1/e³ above (eV)")
        return Table("Limits that no prior on Σ affects: R = L(Σ)/L(reference)", columns, rows)


def _quoted(name: str, constraint: Constraint) -> str:
    return f"< {format_cell(constraint.upper_limit)}" if name == MASS_SUM else str(constraint)


def _relation(constraint: Constraint) -> str:
    return f"= {constraint}" if constraint.quoted_as == "interval" else f"{constraint} (95%)"
