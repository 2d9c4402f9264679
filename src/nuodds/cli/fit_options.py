"""The option groups of `fit`, `forecast`, `train` and `average`; see `options`."""

from typing import Annotated

from typer import Option

from nuodds.cli.options import Names, Overwrite, Workers
from nuodds.cosmology.parameters import PARAMETERS

_EXTENSIONS = ", ".join(name for name, parameter in PARAMETERS.items() if parameter.extension)
_EffectiveSamples = Annotated[int | None, Option(metavar="N", help="Of each fit. [default: 20000]")]


def data_options(
    data: Annotated[
        Names,
        Option(
            metavar="NAME|FILE", help="A data set (`nuodds list data`), your own file, or H0=73+-1. Repeats."
        ),
    ] = None,
) -> None:
    """Real data."""


def parameter_options(
    free: Annotated[Names, Option(metavar="NAME", help=f"Free {_EXTENSIONS} or 'w>-1'. Repeats.")] = None,
    fix: Annotated[Names, Option(metavar="NAME=VALUE", help="Fix a parameter. Repeats.")] = None,
    range: Annotated[Names, Option(metavar="NAME=LO,HI", help="Change a flat prior. Repeats.")] = None,
    gaussian_prior: Annotated[
        Names, Option(metavar="NAME=MEAN,SD", help="Use a Gaussian prior. Repeats.")
    ] = None,
) -> None:
    """The cosmological model."""


def survey_options(
    cmb: Annotated[
        Names,
        Option(metavar="NAME|FILE", help="A CMB survey, or part of one such as litebird:2-50. Repeats."),
    ] = None,
    bao: Annotated[Names, Option(metavar="NAME|FILE", help="A BAO survey. Repeats.")] = None,
    lensing: Annotated[bool | None, Option("--lensing", help="Add lensing reconstruction.")] = None,
    hubble_error: Annotated[float | None, Option(help="Add a measurement of H0, in km/s/Mpc.")] = None,
    tau_error: Annotated[float | None, Option(help="Add a measurement of τ.")] = None,
    fiducial_sum: Annotated[
        float | None, Option(metavar="S", help="The true Σ. [default: 0.06, or 0.1 if inverted]")
    ] = None,
    fiducial_ordering: Annotated[
        str | None, Option(metavar="ORDERING", help="normal, inverted or degenerate. [default: normal]")
    ] = None,
    fiducial: Annotated[
        Names, Option(metavar="NAME=VALUE", help="A true value other than Planck's best fit. Repeats.")
    ] = None,
) -> None:
    """Mock data."""


def engine_options(
    emulator: Annotated[str | None, Option(metavar="FILE", help="An emulator from `nuodds train`.")] = None,
    workers: Workers = None,
) -> None:
    """What computes."""


def grid_options(
    models: Annotated[
        Names,
        Option(metavar="SET|A+B", help="A set (`nuodds list models`), or one model such as mnu+w. Repeats."),
    ] = None,
    effective_samples: _EffectiveSamples = None,
    checkpoint: Annotated[
        str | None, Option(metavar="FOLDER", help="Keep and reuse finished fits here.")
    ] = None,
) -> None:
    """A set of fits."""


def fit_options(
    masses: Annotated[
        str | None,
        Option(metavar="SCHEME", help="degenerate, normal, inverted or either. [default: degenerate]"),
    ] = None,
    effective_samples: _EffectiveSamples = None,
    profile: Annotated[bool | None, Option("--profile", help="Add the profile likelihood of Σ.")] = None,
    verify: Annotated[
        int | None, Option(metavar="N", help="Check N samples against CAMB and the raw likelihoods.")
    ] = None,
    output: Annotated[str | None, Option(metavar="ROOT", help="Save a chain that GetDist opens.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """What a fit computes and keeps."""
