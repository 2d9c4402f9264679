"""The prior and the laboratory likelihood of the lightest mass, for fits that sample it themselves."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nuodds.errors import InputError
from nuodds.ordering.gauss import ln_sum
from nuodds.ordering.model import Model, build_model
from nuodds.ordering.ridge import Spectra
from nuodds.results import Array
from nuodds.spectrum import ORDERINGS, Ordering


@dataclass(frozen=True, eq=False)
class LightestMassModel:
    """The posterior is exp(`ln_ordering` + `ln_prior` + `ln_laboratory`) times cosmology's likelihood."""

    model: Model
    name: str

    def bounds(self, ordering: Ordering) -> tuple[float, float]:
        """The range of the lightest mass, in eV."""
        support = self.model.priors[self.name].support
        return support.lower, float(support.top(self.model.oscillation.of(ordering).large.best))

    def ln_ordering(self, ordering: Ordering) -> float:
        """ln probability of the ordering after oscillations: the prior-volume factor and exp(Δχ²/2)."""
        normal, inverted = (self.model.branch(self.name, each).before_data.ln for each in ORDERINGS)
        ln_odds = normal - inverted + self.model.oscillation.delta_chi2 / 2
        return -float(np.logaddexp(0, -ln_odds if ordering == "normal" else ln_odds))

    def ln_prior(self, lightest: ArrayLike, ordering: Ordering) -> Array:
        """ln density per eV after the splittings, normalised within the ordering; −∞ outside `bounds`."""
        branch = self.model.branch(self.name, ordering)
        spectra, ln_weights = self._over_splittings(lightest, ordering)
        ln_density = ln_sum(branch.ln_prior(spectra) + ln_weights, axis=(-2, -1))
        lower, upper = self.bounds(ordering)
        inside = np.greater_equal(lightest, lower) & np.less_equal(lightest, upper)
        return np.where(inside, ln_density + branch.ridge.ln_volume - branch.before_data.ln, -np.inf)

    def ln_laboratory(self, lightest: ArrayLike, ordering: Ordering) -> Array:
        """ln L inside `bounds`, marginalised over splittings, angles, phases and matrix elements."""
        table = self.model.branch(self.name, ordering).laboratory
        if table is None:
            return np.zeros(np.shape(lightest))
        spectra, ln_weights = self._over_splittings(lightest, ordering)
        return ln_sum(table.function(spectra) + ln_weights, axis=(-2, -1))

    def _over_splittings(self, lightest: ArrayLike, ordering: Ordering) -> tuple[Spectra, Array]:
        fit, support = self.model.oscillation.of(ordering), self.model.priors[self.name].support
        (solar, solar_weights), (large, large_weights) = fit.solar.nodes(2), fit.large.nodes(2)
        inside = np.clip(np.asarray(lightest, dtype=float), support.least, self.bounds(ordering)[1])
        spectra = Spectra(ordering, inside[..., None, None], solar[:, None], large)
        return spectra, np.log(np.outer(solar_weights, large_weights)) + np.zeros(spectra.total.shape)


def lightest_mass_model(**options: Any) -> LightestMassModel:
    """Takes the options of `build_model`: `prior`, `oscillation`, `lab`, `mass_range` and so on."""
    model = build_model(**options)
    return LightestMassModel(model, only_prior(model))


def only_prior(model: Model) -> str:
    if len(model.priors) > 1:
        raise InputError(f"This takes one prior at a time. Choose one of {', '.join(model.priors)}.")
    return next(iter(model.priors))
