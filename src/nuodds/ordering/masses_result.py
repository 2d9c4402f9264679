"""The result of `masses`."""

import msgspec

from nuodds.ordering.distribution import Region
from nuodds.ordering.wording import PosteriorResult
from nuodds.results import Curve, Record, Summary
from nuodds.tables import Table, Worded, format_cell

LABELS = {
    "sum": "Σ",
    "lightest": "lightest",
    "m1": "m1",
    "m2": "m2",
    "m3": "m3",
    "f1": "m1/Σ",
    "f2": "m2/Σ",
    "f3": "m3/Σ",
    "m_beta": "m_β",
    "m_bb": "m_ββ",
}


class Regions(Record, frozen=True, kw_only=True):
    """Highest-density regions, each one or more intervals."""

    p68: Region
    p95: Region


class JointDensity(Record, frozen=True, kw_only=True):
    """Density per eV² in uneven bins, as `density[Σ bin][m_ββ bin]`."""

    sum_edges: tuple[float, ...]
    m_bb_edges: tuple[float, ...]
    density: tuple[tuple[float, ...], ...]


class MassPosterior(Record, frozen=True, kw_only=True):
    """In one ordering, or marginalised over both. The dictionaries are keyed like the summaries."""

    probability: float
    sum: Summary
    lightest: Summary
    m1: Summary
    m2: Summary
    m3: Summary
    f1: Summary
    f2: Summary
    f3: Summary
    m_beta: Summary
    m_bb: Summary
    effective_samples: float
    sum_limit_error: float
    """Of `sum.upper_limit`, from the draws and from the uncertainty of L(Σ)."""
    regions: dict[str, Regions]
    densities: dict[str, Curve]
    prior_densities: dict[str, Curve]
    """After oscillations, before cosmology and the laboratory."""
    joint: JointDensity


class MassesResult(PosteriorResult, frozen=True, kw_only=True, tag="masses"):
    """Posteriors of the masses under one prior, in eV."""

    normal: MassPosterior
    inverted: MassPosterior
    marginalised: MassPosterior
    samples: dict[str, tuple[float, ...]] = msgspec.field(default_factory=dict)
    """Equally weighted draws, if asked for, keyed like the summaries; `normal` is 1 or 0."""

    def headline(self) -> str:
        both = self.marginalised
        limits = (
            f"{LABELS[key]} < {format_cell(getattr(both, key).upper_limit)}"
            for key in ("sum", "lightest", "m_beta", "m_bb")
        )
        return (
            f"From {self.inputs()} under the {self.prior} prior, marginalised over the ordering "
            f"(eV, 95%): {', '.join(limits)}. {self.conditions()}"
        )

    def tables(self) -> list[Table]:
        return [
            _table(self.marginalised, "Marginalised over the ordering"),
            _table(self.normal, f"Normal ordering, probability {self.normal.probability:.4g}"),
            _table(self.inverted, f"Inverted ordering, probability {self.inverted.probability:.4g}"),
        ]


def _table(posterior: MassPosterior, title: str) -> Table:
    rows = tuple(
        (
            label,
            *msgspec.structs.astuple(getattr(posterior, key)),
            _region(posterior.regions[key].p95),
        )
        for key, label in LABELS.items()
    )
    columns = ("", "mean", "sd", "median", "2.5%", "97.5%", "95% limit", "95% highest density")
    note = (
        f"{posterior.effective_samples:.0f} effective draws; "
        f"the numerical error of the limit on Σ is {posterior.sum_limit_error:.1g} eV."
    )
    return Table(f"{title} (masses in eV)", columns, rows, (note,))


def _region(region: Region) -> Worded:
    ends = {
        side + f" {number}" * (number > 1): end
        for number, interval in enumerate(region, 1)
        for side, end in zip(("from", "to"), interval, strict=True)
    }
    return Worded(", ".join(_interval(*interval) for interval in region), **ends)


def _interval(lower: float, upper: float) -> str:
    return (
        f"< {format_cell(upper)}" if lower < 1e-3 * upper else f"{format_cell(lower)} to {format_cell(upper)}"
    )
