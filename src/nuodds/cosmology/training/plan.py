"""Where to call CAMB once an emulator can say where posteriors lie."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from nuodds.cosmology.emulator.prediction import Predictor
from nuodds.cosmology.emulator.region import explored_range
from nuodds.cosmology.forecast import PLANCK_2018, mock_data
from nuodds.cosmology.mass_schemes import degenerate, fixed
from nuodds.cosmology.model import Model, build_model
from nuodds.cosmology.observations import Observations, real_data
from nuodds.cosmology.parameters import PARAMETERS, Point, default_point
from nuodds.cosmology.posterior import Posterior
from nuodds.cosmology.sampling.sampler import sample
from nuodds.cosmology.sampling.weights import resample
from nuodds.cosmology.surveys import select_surveys
from nuodds.cosmology.theory import Term, Theory
from nuodds.results import Array

_TEMPERATURE = 3.0
"""Posteriors are widened by its square root, so that their tails lie well inside the training set."""
_EVEN_IN_MASS = 0.1
_HEAVIEST = 2.2
"""The standard aims stop at this Σ, in eV."""


@dataclass(frozen=True)
class Aim:
    """A posterior that an emulator has to cover, and its share of the calls."""

    label: str
    observe: Callable[[Predictor], Observations]
    model: Callable[[Observations], Model]
    share: float = 1.0


def _real(data: str, free: str = "", share: float = 1.0) -> Aim:
    return Aim(
        f"{data}; {free}",
        lambda predictor: real_data(data.split(), predictor),
        lambda observed: build_model(
            free.split(), ranges={"mnu": (0, _HEAVIEST)}, calibrated=observed.calibrated
        ),
        share,
    )


def _mock(cmb: str, free: str = "", share: float = 1.0) -> Aim:
    fiducial = default_point() | PLANCK_2018
    return Aim(
        f"mock {cmb}; {free}",
        lambda predictor: mock_data(select_surveys([cmb], ["desi"]), fiducial, predictor),
        lambda _: build_model(free.split()),
        share,
    )


_DESI = "planck-2018 planck-2018-lensing desi-dr2"
_SDSS = "planck-2018 planck-2018-lensing sdss-di-valentino-2022 pantheon"

STANDARD_AIMS = (
    _real(_DESI, share=3),
    _real("planck-2018", share=2),
    _real("planck-2018-tt"),
    _real("planck-2015-tt"),
    _real("planck-2015 6dfgs boss-dr11"),
    *(_real("planck-2018", name) for name in ("nnu", "omk", "w", "nrun", "r", "Alens", "yhe", "nnu yhe")),
    _real("planck-2018", "meffsterile", 2),
    _real("planck-2018 planck-2018-lensing", "omk"),
    _real("planck-2018 planck-2018-lensing", "w wa", 1.5),
    _real("planck-2018-tt", "nnu"),
    _real("planck-2018-tt", "Alens", 0.5),
    _real(_DESI, "w wa", 3),
    _real(_DESI, "meffsterile", 2),
    _real(_DESI, "omk w wa"),
    _real(_SDSS, "w wa"),
    _real(_SDSS, "nnu omk w"),
    _real(_SDSS, "meffsterile"),
    _real(f"{_DESI} union3", "nnu omk w wa nrun r Alens yhe", 2),
    _real(_SDSS, "meffsterile omk w wa nrun Alens"),
    _mock("core", share=2),
    _mock("core", "nnu omk w wa nrun"),
)


@dataclass(frozen=True)
class _Heated:
    term: Term

    def chi2(self, theory: Theory) -> Array:
        return self.term.chi2(theory) / _TEMPERATURE


def aimed_points(
    aims: Sequence[Aim], count: int, predictor: Predictor, rng: np.random.Generator
) -> list[Point]:
    """`count` draws from the aims' widened posteriors, in random order."""
    ends = np.cumsum([0, *(aim.share for aim in aims)])
    points = []
    for aim, wanted in zip(aims, np.diff(np.round(count * ends / ends[-1]).astype(int)), strict=True):
        points += _draw(aim, wanted, predictor, rng) if wanted else []
    return [points[index] for index in rng.permutation(count)]


def _draw(aim: Aim, count: int, predictor: Predictor, rng: np.random.Generator) -> list[Point]:
    observed = aim.observe(predictor)
    model = aim.model(observed)
    top = explored_range(predictor.emulator, "mnu")[1]
    prior = model.priors.get("mnu")
    scheme = degenerate(prior, min(top, prior.high)) if prior else fixed({})
    run = sample(
        Posterior(model, scheme, [_Heated(t) for t in observed.terms], predictor), 1500, rng, rough=True
    )
    chosen = resample((1 - _EVEN_IN_MASS) * run.weights + _EVEN_IN_MASS * run.even_weights, count, rng)
    names = [name for name in model.priors if name != "mnu"]
    drawn = (
        model.fixed
        | dict(zip(names, run.draws.values[:, chosen], strict=True))
        | scheme.masses(run.draws.mass[chosen])
    )
    return [
        {name: float(np.broadcast_to(drawn[name], count)[i]) for name in PARAMETERS} for i in range(count)
    ]
