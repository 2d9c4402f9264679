"""Options that several commands share, declared once.

A group is a function that exists for its signature. `@delivered(group, ...)` adds the groups' options to a
command, which receives them in `**options`, named as the API names them and None where they were not given.
"""

from typing import Annotated

from typer import Option

from nuodds.ordering.priors import PRIORS

Pair = tuple[float, float] | None
Names = list[str] | None

Seed = Annotated[int, Option(min=0, help="Seed of the random numbers.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace files that exist.")]
Workers = Annotated[int | None, Option(help="Local processes. [default: one for each core]")]


def source_options(
    cosmology: Annotated[
        str | None,
        Option(metavar="NAME|FILE", help="L(Σ) by name, TOML file or stored result. [default: desi-dr2-cmb]"),
    ] = None,
    limit: Annotated[
        float | None, Option(metavar="U", help="L(Σ) from an upper limit, as a Gaussian.")
    ] = None,
    centre: Annotated[float | None, Option(metavar="MU", help="That Gaussian's centre. [default: 0]")] = None,
    credibility: Annotated[float | None, Option(help="Credibility of the limit. [default: 0.95]")] = None,
    gaussian: Annotated[Pair, Option(metavar="MU SIGMA", help="L(Σ) as a Gaussian.")] = None,
    exponential: Annotated[
        float | None, Option(metavar="U", help="L(Σ) from an upper limit, as an exponential.")
    ] = None,
    table: Annotated[str | None, Option(metavar="FILE", help="L(Σ) from a table.")] = None,
    table_kind: Annotated[
        str | None,
        Option(metavar="KIND", help="density, ln-likelihood or chi2, if the table's header does not say."),
    ] = None,
    chain: Annotated[str | None, Option(metavar="ROOT", help="L(Σ) from a chain.")] = None,
) -> None:
    """Where L(Σ) comes from. `chain_options.reader_options` goes with it."""


def model_options(
    oscillation: Annotated[
        str | None, Option(metavar="NAME|FILE", help="The oscillation fit. [default: nufit-6.1]")
    ] = None,
    lab: Annotated[
        Names, Option(metavar="NAME|FILE", help="A laboratory result, or one like m_bb=0.03+-0.005. Repeats.")
    ] = None,
    matrix_elements: Annotated[
        Names, Option(metavar="NAME|FILE", help="A set of nuclear matrix elements. Repeats. [default: all]")
    ] = None,
    prior: Annotated[Names, Option(metavar="NAME", help=f"One of {', '.join(PRIORS)}.")] = None,
    mass_range: Annotated[Pair, Option(metavar="LO HI", help="The support of each mass.")] = None,
    location_range: Annotated[
        Pair, Option(metavar="LO HI", help="Location of a hierarchical prior's parent. [default: 5e-4 0.3]")
    ] = None,
    width_range: Annotated[
        Pair, Option(metavar="LO HI", help="Width of a hierarchical prior's parent. [default: 5e-3 20]")
    ] = None,
    truncate: Annotated[
        bool | None,
        Option(
            "--truncate/--no-truncate", help="Renormalise that parent on the support. [default: truncate]"
        ),
    ] = None,
) -> None:
    """Everything but cosmology."""
