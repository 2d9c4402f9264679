"""One self-contained HTML page for an analysis."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any, Unpack

from nuodds.api.double_beta import double_beta
from nuodds.api.inputs import ModelOptions, Options, given, part, provenance
from nuodds.api.load import load
from nuodds.api.masses import masses
from nuodds.api.odds import odds
from nuodds.errors import InputError
from nuodds.files import PathLike, refuse_to_overwrite, written_whole
from nuodds.mass_likelihood import MassLikelihood
from nuodds.options import several
from nuodds.ordering.double_beta_result import DoubleBetaResult
from nuodds.ordering.masses_result import MassesResult
from nuodds.ordering.odds_result import OddsResult
from nuodds.ordering.posterior import DEFAULT_SEED
from nuodds.output.gallery import check_file_name
from nuodds.progress import Progress, silent
from nuodds.results import Result
from nuodds.tables import Table

DEFAULT_OUTPUT = "nuodds-report.html"


class ReportResult(Result, frozen=True, kw_only=True, tag="report"):
    """What the page shows, and where it is."""

    output: str
    mass_likelihood: MassLikelihood
    odds: OddsResult
    masses: MassesResult
    double_beta: DoubleBetaResult

    def headline(self) -> str:
        return f"Wrote {self.output}. {self.odds.headline()}"

    def tables(self) -> list[Table]:
        """The first table of each part; the page and the parts themselves have the rest."""
        return [part.tables()[0] for part in (self.odds, self.masses, self.double_beta)]


def report(
    output: PathLike = DEFAULT_OUTPUT,
    *,
    overwrite: bool = False,
    scan: bool = False,
    seed: int = DEFAULT_SEED,
    progress: Progress = silent,
    **options: Unpack[Options],
) -> ReportResult:
    """Write a page with the odds and their factors, prior sensitivity, tension, masses and double-beta reach.

    It takes the options of `odds`; `cosmology` may be a fit or its JSON file. The masses and the reach are
    under the first `prior` (`flat-lightest` by default).
    """
    from nuodds.output.page import page

    check_file_name(output, "the report", (".html", ".htm"))
    refuse_to_overwrite(output, overwrite=overwrite)
    chosen = given(options, Options)
    by_prior = odds(scan=scan, progress=progress, **chosen)
    one_prior: dict[str, Any] = part(chosen, ModelOptions) | {
        "prior": several(chosen.get("prior"))[:1],
        "seed": seed,
    }
    spectrum = masses(cosmology=by_prior.mass_likelihood, **one_prior)
    reach = double_beta(cosmology=by_prior.mass_likelihood, **one_prior)
    references = [key for one in (by_prior, spectrum, reach) for key in one.provenance.references]
    result = ReportResult(
        provenance=provenance("report", by_prior.provenance.options | {"seed": seed}, references),
        output=os.fspath(output),
        mass_likelihood=by_prior.mass_likelihood,
        odds=by_prior,
        masses=spectrum,
        double_beta=reach,
    )
    text = page(result, _origin(chosen.get("cosmology")))
    with written_whole(output) as scratch:
        scratch.write_text(text, encoding="utf-8")
    return result


def _origin(cosmology: object) -> Result | None:
    """The result that L(Σ) was taken from, if there is one."""
    if isinstance(cosmology, str | os.PathLike) and Path(cosmology).suffix.lower() == ".json":
        with suppress(InputError):
            return load(cosmology)
    return cosmology if isinstance(cosmology, Result) else None
