from typing import Annotated

from typer import Argument, Option

from nuodds.cli.options import Seed
from nuodds.cli.show import delivered, progress_display
from nuodds.papers.reproduce import ANALYSES, reproduce
from nuodds.results import Result


@delivered
def command(
    paper: Annotated[
        str | None, Argument(metavar="[PAPER]", help=f"One of {', '.join(ANALYSES)}. [default: all]")
    ] = None,
    figures: Annotated[str | None, Option(metavar="FOLDER", help="Draw the papers' figures there.")] = None,
    figure_format: Annotated[str, Option(metavar="FORMAT", help="Their format: pdf, png or svg.")] = "pdf",
    overwrite: Annotated[bool, Option("--overwrite", help="Replace files that exist.")] = False,
    workers: Annotated[int | None, Option(help="Local processes. [default: one for each core]")] = None,
    seed: Seed = 0,
) -> Result:
    """Recompute four published analyses, row by row, and repeat them on today's data."""
    with progress_display() as progress:
        return reproduce(
            paper,
            figures=figures,
            figure_format=figure_format,
            overwrite=overwrite,
            workers=workers,
            seed=seed,
            progress=progress,
        )
