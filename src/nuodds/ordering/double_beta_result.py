"""The result of `double-beta`."""

from nuodds.ordering.wording import PosteriorResult
from nuodds.results import Curve, Record, Summary
from nuodds.tables import Cell, Table, Worded, format_cell


class HalfLife(Summary, frozen=True, kw_only=True):
    """In years. `mean` and `sd` are None where m_ββ can vanish, which makes them infinite."""

    lower_limit: float
    """One-tailed 95%."""
    log10_density: Curve
    """Per unit of log10(half-life / yr)."""


class HalfLives(HalfLife, frozen=True, kw_only=True):
    """Marginalised over the ordering and the matrix elements, and then given each."""

    normal: HalfLife
    inverted: HalfLife
    matrix_elements: dict[str, HalfLife]


class Discovery(Record, frozen=True, kw_only=True):
    """The chance of a 3σ signal: marginalised, and then given each ordering and set of matrix elements."""

    isotope: str
    discovery_half_life: float
    discovery_probability: float
    error: float
    normal: float
    inverted: float
    matrix_elements: dict[str, float]


class DoubleBetaResult(PosteriorResult, frozen=True, kw_only=True, tag="double-beta"):
    """Predictions for neutrinoless double-beta decay, if neutrinos are Majorana particles."""

    m_bb: Summary
    half_life: dict[str, HalfLives]
    experiments: dict[str, Discovery]

    def headline(self) -> str:
        if not self.experiments:
            return f"Half-lives from {self.inputs()} under the {self.prior} prior. {self.conditions()}"
        name, best = max(self.experiments.items(), key=lambda item: item[1].discovery_probability)
        return (
            f"If neutrinos are Majorana particles, {name} has the best chance of a discovery: "
            f"{best.discovery_probability:.1%}, from {self.inputs()} under the {self.prior} prior. "
            + self.conditions()
        )

    def tables(self) -> list[Table]:
        chances = tuple(
            (
                name,
                found.isotope,
                found.discovery_half_life,
                *_percentages(found),
            )
            for name, found in self.experiments.items()
        )
        half_lives = tuple(
            (isotope, given, years.median, years.lower, years.upper, years.lower_limit)
            for isotope, lives in self.half_life.items()
            for given, years in {
                "marginalised": lives,
                "normal": lives.normal,
                "inverted": lives.inverted,
                **lives.matrix_elements,
            }.items()
        )
        return [
            Table(
                "Chance of a 3σ discovery (%)",
                (
                    "experiment",
                    "isotope",
                    "reach (yr)",
                    "chance",
                    "error",
                    "least",
                    "most",
                    "if normal",
                    "if inverted",
                ),
                chances,
                ("The chance is marginalised over sets of matrix elements; least and most are among them.",),
            ),
            Table(
                "Half-lives (years)", ("isotope", "given", "median", "2.5%", "97.5%", "95% above"), half_lives
            ),
        ]


def _percentages(found: Discovery) -> list[Cell]:
    by_set = list(found.matrix_elements.values()) or [found.discovery_probability]
    shares = (
        found.discovery_probability,
        found.error,
        min(by_set),
        max(by_set),
        found.normal,
        found.inverted,
    )
    return [Worded(format_cell(round(100.0 * share, 4)), 100.0 * share) for share in shares]
