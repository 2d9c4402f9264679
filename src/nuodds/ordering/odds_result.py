"""The result of `odds`."""

import msgspec
from msgspec.structs import astuple

from nuodds.ordering.bayes_factor import PriorOdds
from nuodds.ordering.comparison import Design, Families
from nuodds.ordering.scans import Scan
from nuodds.ordering.tension import Tension
from nuodds.ordering.wording import (
    SpectrumResult,
    ln_quoted,
    odds_cell,
    odds_with_factors,
    ratio,
    relative_error,
    supports,
)
from nuodds.spectrum import ORDERINGS
from nuodds.tables import Cell, Table, format_cell, rounded

_POOR_FIT_SIGMA = 2.0


class OddsResult(SpectrumResult, frozen=True, kw_only=True, tag="odds"):
    """Bayes factors of normal against inverted ordering, by prior."""

    priors: dict[str, PriorOdds]
    tension: Tension
    delta_chi2: float
    design: Design | None = None
    families: Families | None = None
    scans: dict[str, Scan] = msgspec.field(default_factory=dict)

    def headline(self) -> str:
        ranked = sorted(self.priors, key=lambda name: ln_quoted(self.priors[name]))
        if len(ranked) == 1:
            amount = f"{odds_with_factors(self.priors[ranked[0]])} under the {ranked[0]} prior"
        else:
            least, most = (f"{format_cell(odds_cell(self.priors[ranked[i]]))} ({ranked[i]})" for i in (0, -1))
            amount = (
                f"{least} to {most}, depending on the prior. "
                f"A factor of {format_cell(ratio(self.delta_chi2 / 2))} comes from oscillations alone"
            )
        text = f"Odds of normal against inverted ordering from {self.inputs()}: {amount}."
        best = min(self.tension.normal.sigma or 0, self.tension.inverted.sigma or 0)
        if best > _POOR_FIT_SIGMA:
            text += f" Even the better ordering is {best:.1f}σ from what cosmology prefers."
        return text

    def tables(self) -> list[Table]:
        tables = [self._odds(), self._shapes(), self._tension(), self._families(), self._scans()]
        return [table for table in tables if table.rows]

    def _odds(self) -> Table:
        rows = tuple(
            (
                name,
                odds_cell(odds),
                None if odds.bound else relative_error(odds.ln_bayes_factor_error),
                *map(ratio, astuple(odds.ln_factors)),
                rounded(odds.probability_normal, ".4f"),
                odds.strength + (" (inverted)" if odds.favours == "inverted" else ""),
            )
            for name, odds in self.priors.items()
        )
        notes = ["The four factors multiply to the odds; the error is numerical. " + supports(self.priors)]
        if any(odds.bound for odds in self.priors.values()):
            notes.append("L(Σ) is too uncertain for a number where a 2σ bound is shown.")
        factors = ("prior volume", "cosmology", "lab", "oscillation")
        columns = ("prior", "odds", "error", *factors, "P(normal)", "evidence")
        return Table("Odds, normal : inverted", columns, rows, tuple(notes))

    def _shapes(self) -> Table:
        by_shape = {name: odds.ln_bayes_factor_by_shape for name, odds in self.priors.items()}
        return Table(
            "Odds under other curves with the same limit U",
            ("prior", *next(iter(by_shape.values()))),
            tuple((name, *map(ratio, shapes.values())) for name, shapes in by_shape.items() if shapes),
            ("A limit alone does not fix L(Σ). Give its shape with --centre, --gaussian or --table.",),
        )

    def _tension(self) -> Table:
        tension = self.tension
        rows = tuple((ordering, *astuple(getattr(tension, ordering))) for ordering in ORDERINGS)
        notes = [
            f"χ² is measured from the best physical Σ, {tension.best_sum:.3g} eV; S is the suspiciousness."
        ]
        if tension.known_from > 0.005:
            notes.append(f"L(Σ) is unknown below {tension.known_from:.3g} eV, so the tension may be larger.")
        if (upper := tension.feldman_cousins_limit) is not None:
            lower = f"{tension.feldman_cousins_lower:.3g} < " if tension.feldman_cousins_lower else ""
            notes.append(f"Feldman–Cousins, 95%: {lower}Σ < {upper:.3g} eV.")
        columns = ("ordering", "floor (eV)", "χ²", "p", "σ", "ln S", "σ from S")
        return Table("Does each ordering fit cosmology?", columns, rows, tuple(notes))

    def _families(self) -> Table:
        rows: tuple[tuple[Cell, ...], ...] = ()
        notes = []
        if families := self.families:
            rows = tuple((name, ln, families.probability[name]) for name, ln in families.ln_evidence.items())
            notes.append(f"Odds averaged over these: {format_cell(ratio(families.ln_bayes_factor))}.")
        if design := self.design:
            notes.append(
                f"Effects on ln K of a logarithmic measure: {design.measure:+.2f}; "
                f"of a hierarchical structure: {design.structure:+.2f}."
            )
        title = "Which prior on the three masses predicted the data?"
        return Table(title, ("prior", "ln evidence", "probability"), rows, tuple(notes))

    def _scans(self) -> Table:
        rows = tuple(
            (name, bound.replace("_", ", "), line.x[0], line.x[-1], ratio(min(line.y)), ratio(max(line.y)))
            for name, scan in self.scans.items()
            for bound, line in scan.bounds.items()
        )
        return Table("Odds as one bound moves", ("prior", "bound", "from", "to", "least", "most"), rows)
