"""The result of `train`."""

from nuodds.cosmology.emulator.file import Header
from nuodds.results import Result
from nuodds.tables import Table


class TrainingResult(Result, frozen=True, kw_only=True, tag="train"):
    output: str
    header: Header
    reused: int
    """Calls that an earlier, interrupted run had already made."""
    errors: dict[str, tuple[float, ...]]
    """The median and the 90% quantile of each block's leave-one-out error."""
    failures: tuple[str, ...]

    def headline(self) -> str:
        return (
            f"Wrote {self.output}: {self.header.calls} calls of CAMB {self.header.camb}, {self.reused} of them from "
            f"an earlier run. Use it with --emulator {self.output}. The folder {self.output}.calls is only for "
            "resuming, and may be deleted."
        )

    def tables(self) -> list[Table]:
        note = "Spectra in σ of a survey limited by cosmic variance; r_d (drag) in 0.1%; σ8 and fσ8 (growth) in 1%."
        return [
            Table(
                "Error at training points that were left out",
                ("block", "median", "90% below"),
                tuple((block, *quantiles) for block, quantiles in self.errors.items()),
                (note, *(f"CAMB failed in {failure}" for failure in self.failures)),
                digits=2,
            ),
            Table(
                "Validated region",
                ("parameter", "from", "to"),
                tuple((name, *ends) for name, ends in self.header.region.items()),
                digits=5,
            ),
        ]
