"""The options of every command that reads chains; see `options`."""

from typing import Annotated

from typer import Option

from nuodds.chains.options import SHAPES
from nuodds.cli.options import Names

EvidenceMethod = Annotated[
    str,
    Option(
        metavar="METHOD",
        help="auto (a nested run's own value, else from the samples), samples, nearest-neighbour or none.",
    ),
]


def reader_options(
    burn_in: Annotated[
        float | None,
        Option(metavar="FRACTION", help="Share of each chain file to drop. [default: found from the chain]"),
    ] = None,
    mass_column: Annotated[
        str | None, Option(metavar="NAME", help="The chain's column of the mass sum, in eV.")
    ] = None,
    degeneracy: Annotated[
        float | None, Option(metavar="N", help="Σ is N times the chain's mass column, as for CLASS's m_ncdm.")
    ] = None,
    mass_prior: Annotated[
        str | None, Option(metavar="flat|log", help="The prior on Σ under which the chain was sampled.")
    ] = None,
    prior_range: Annotated[
        Names, Option(metavar="NAME=LO,HI", help="A chain's prior range; mnu is Σ in eV. Repeats.")
    ] = None,
    sampled: Annotated[
        Names,
        Option(metavar="NAME,...", help="The chain's sampled columns, as against derived ones. Repeats."),
    ] = None,
    stored: Annotated[
        str | None,
        Option(
            metavar="likelihood|posterior",
            help="Whether the chain's probability column leaves out the normalised prior or includes it.",
        ),
    ] = None,
    shape: Annotated[
        str | None,
        Option(metavar="NAME", help=f"Estimate of L(Σ) from a chain: {', '.join(SHAPES)}. [default: spline]"),
    ] = None,
) -> None:
    """What a chain's files leave unsaid: the fields of `nuodds.chains.options.ChainOptions`."""
