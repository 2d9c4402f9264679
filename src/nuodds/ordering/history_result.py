"""The result of `history`."""

from nuodds.ordering.bayes_factor import PriorOdds
from nuodds.ordering.wording import odds_cell, ratio, supports
from nuodds.results import Record, Result
from nuodds.tables import Table, format_cell


class Epoch(Record, frozen=True, kw_only=True):
    year: int
    cosmology: str
    limit: float
    """The 95% upper limit on Σ ≥ 0, in eV."""
    shape_published: bool
    """If not, the curve is assumed from the limit."""
    priors: dict[str, PriorOdds]


class HistoryResult(Result, frozen=True, kw_only=True, tag="history"):
    """The odds as cosmology tightened, with everything else held fixed."""

    oscillation: str
    lab: tuple[str, ...]
    epochs: tuple[Epoch, ...]

    def headline(self) -> str:
        def factors(epoch: Epoch) -> str:
            ln = sorted(odds.ln_factors.cosmology or 0.0 for odds in epoch.priors.values())
            return " to ".join(dict.fromkeys(format_cell(ratio(value)) for value in (ln[0], ln[-1])))

        first, last = self.epochs[0], self.epochs[-1]
        return (
            f"With {', '.join([self.oscillation, *self.lab])} and the priors fixed, cosmology multiplied "
            f"the odds of normal against inverted ordering by {factors(first)} in {first.year} "
            f"({first.cosmology}), and by {factors(last)} in {last.year} ({last.cosmology})."
        )

    def tables(self) -> list[Table]:
        priors = self.epochs[-1].priors
        odds = tuple(
            (
                epoch.year,
                epoch.cosmology + "*" * (not epoch.shape_published),
                epoch.limit,
                *map(odds_cell, epoch.priors.values()),
            )
            for epoch in self.epochs
        )
        fixed = tuple(
            (name, ratio(one.ln_factors.prior_volume), ratio(one.ln_factors.oscillation))
            for name, one in priors.items()
        )
        note = "* Only the limit is known, so the shape of L(Σ) is assumed."
        return [
            Table("Odds, normal : inverted", ("year", "cosmology", "Σ < (eV)", *priors), odds, (note,)),
            Table(
                "Factors that every year shares",
                ("prior", "prior volume", "oscillation"),
                fixed,
                (supports(priors),),
            ),
        ]
