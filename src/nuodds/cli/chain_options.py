"""The options that settle what a chain's files leave unsaid, for every command that reads chains.

Each is a field of `nuodds.chains.options.ChainOptions`, under the same name.
"""

from collections.abc import Callable
from inspect import Parameter, signature
from typing import Annotated, Any, TypeVar

import typer

from nuodds.chains.options import SHAPES

BurnIn = Annotated[
    float | None,
    typer.Option(
        metavar="FRACTION", help="Share of each chain file to drop. [default: found from the chain]"
    ),
]
MassColumn = Annotated[
    str | None, typer.Option(metavar="NAME", help="The chain's column of the mass sum, in eV.")
]
Degeneracy = Annotated[
    float | None,
    typer.Option(metavar="N", help="Σ is N times the chain's mass column, as for CLASS's m_ncdm."),
]
MassPrior = Annotated[
    str | None, typer.Option(metavar="flat|log", help="The prior on Σ under which the chain was sampled.")
]
PriorRange = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=LO,HI", help="A chain's prior range; mnu is Σ in eV. Repeats."),
]
Sampled = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME,...", help="The chain's sampled columns, as against derived ones. Repeats."),
]
Stored = Annotated[
    str | None,
    typer.Option(
        metavar="likelihood|posterior",
        help="Whether the chain's probability column leaves out the normalised prior or includes it.",
    ),
]
Shape = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help=f"Estimate of L(Σ) from a chain: {', '.join(SHAPES)}. [default: spline]"
    ),
]
EvidenceMethod = Annotated[
    str,
    typer.Option(
        metavar="METHOD",
        help="auto (a nested run's own value, else from the samples), samples, nearest-neighbour or none.",
    ),
]

CHAIN_OPTIONS = {
    "burn_in": BurnIn,
    "mass_column": MassColumn,
    "degeneracy": Degeneracy,
    "mass_prior": MassPrior,
    "prior_range": PriorRange,
    "sampled": Sampled,
    "stored": Stored,
    "shape": Shape,
}

Command = TypeVar("Command", bound=Callable[..., Any])


def with_chain_options(command: Command) -> Command:
    """Declare the options above on a command that gathers them in `**options`. Goes under `delivered`."""
    own = [p for p in signature(command).parameters.values() if p.kind is not Parameter.VAR_KEYWORD]
    added = [
        Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in CHAIN_OPTIONS.items()
    ]
    command.__signature__ = signature(command).replace(parameters=own + added)  # type: ignore[attr-defined]
    return command


@with_chain_options
def reader_options() -> None:
    """The options above as a group for `with_options`."""
