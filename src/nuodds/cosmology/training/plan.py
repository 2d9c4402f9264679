"""Where to call CAMB once an emulator can say where posteriors lie."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from nuodds.cosmology.emulator.prediction import Predictor
from nuodds.cosmology.emulator.region import MOST_OUTSIDE, explored_range
from nuodds.cosmology.forecast import PLANCK_2018, mock_data
from nuodds.cosmology.mass_schemes import degenerate, fixed
from nuodds.cosmology.model import Model, build_model
from nuodds.cosmology.observations import Observations, real_data
from nuodds.cosmology.parameters import PARAMETERS, Point, default_point
from nuodds.cosmology.posterior import EVALUATED, Posterior
from nuodds.cosmology.sampling.sampler import sample
from nuodds.cosmology.sampling.weights import normalised, resample
from nuodds.cosmology.surveys import select_surveys
from nuodds.cosmology.theory import Term, Theory
from nuodds.results import Array, weighted_quantiles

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
    _real("planck-2018", "w wa"),
    _real("planck-2018-tt", "w", 0.5),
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
    """`count` points in random order: some at the edges that the region still lacks, the rest from the aims."""
    runs = [_Widened.of(aim, predictor, rng) for aim in aims]
    edges: dict[tuple[str, int], tuple[float, list[Point]]] = {}
    for run in runs:
        for side, reach, points in run.beyond(predictor.emulator.header.region):
            if side not in edges or reach > edges[side][0]:
                edges[side] = reach, points
    chosen = [point for _, points in edges.values() for point in points][: 3 * count // 4]
    ends = np.cumsum([0, *(aim.share for aim in aims)])
    for run, wanted in zip(runs, np.diff(np.round((count - len(chosen)) * ends / ends[-1])), strict=True):
        chosen += run.points(resample(run.weights, int(wanted), rng))
    return [chosen[index] for index in rng.permutation(count)]


@dataclass(frozen=True)
class _Widened:
    """Samples of an aim's posterior at _TEMPERATURE."""

    columns: Point
    weights: Array
    true_weights: Array
    """Those of the posterior itself."""

    @classmethod
    def of(cls, aim: Aim, predictor: Predictor, rng: np.random.Generator) -> "_Widened":
        observed = aim.observe(predictor)
        model = aim.model(observed)
        top, prior = explored_range(predictor.emulator, "mnu")[1], model.priors.get("mnu")
        scheme = degenerate(prior, min(top, prior.high)) if prior else fixed({})
        posterior = Posterior(model, scheme, [_Heated(term) for term in observed.terms], predictor)
        run = sample(posterior, 10_000, rng, rough=True)
        kept = run.weights > 0
        evaluated = dict(zip(EVALUATED, run.draws.evaluated[:, kept], strict=True))
        point = posterior.point(run.draws.values[:, kept], run.draws.mass[kept])
        point |= {"H0": evaluated["H0"], "w+wa": point["w"] + point["wa"]}
        return cls(
            {name: np.broadcast_to(values, kept.sum()) for name, values in point.items()},
            ((1 - _EVEN_IN_MASS) * run.weights + _EVEN_IN_MASS * run.even_weights)[kept],
            normalised(np.log(run.weights[kept]) - (_TEMPERATURE - 1) * evaluated["chi2"] / 2),
        )

    def points(self, indices: Array) -> list[Point]:
        return [{name: float(self.columns[name][index]) for name in PARAMETERS} for index in indices]

    def beyond(
        self, region: Mapping[str, tuple[float, float]]
    ) -> Iterator[tuple[tuple[str, int], float, list[Point]]]:
        """For each side of the region that the posterior crosses: how far, and two points out there.

        Widening does not reach far into a tail that the prior shapes, so such tails are aimed at directly.
        """
        for name, ends in region.items():
            for sign, end in zip((-1, 1), ends, strict=True):
                outward = sign * self.columns[name]
                reach = weighted_quantiles(outward, self.true_weights, (1 - MOST_OUTSIDE / 10,))[0]
                if reach > sign * end:
                    out = np.flatnonzero(outward >= reach)
                    yield (name, sign), reach, self.points(out[np.argsort(-self.true_weights[out])[:2]])
