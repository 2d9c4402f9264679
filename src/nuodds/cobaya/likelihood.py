"""Our reduced data sets as a Cobaya likelihood."""

import copy
from typing import Any

from cobaya.likelihood import Likelihood
from cobaya.likelihoods.planck_2018_lensing import native as planck_lensing

from nuodds.cobaya.refusals import logged
from nuodds.cosmology.data.registry import DataSet, select
from nuodds.cosmology.posterior import total_chi2
from nuodds.errors import InputError
from nuodds.options import several
from nuodds.version import __version__


class Data(Likelihood):
    """Anything that `nuodds fit --data` takes, on the theory `nuodds.cobaya.Emulator`."""

    data: Any = None
    speed = 3000
    stop_at_error = True

    @classmethod
    def get_modified_defaults(cls, defaults: dict[str, Any], input_options: Any = None) -> dict[str, Any]:
        if not any(one.calibrated for one in _data_sets((defaults | dict(input_options or {}))["data"])):
            return defaults
        # Cobaya lets likelihoods share A_planck only if they define it alike.
        return defaults | {"params": planck_lensing.get_defaults()["params"]}

    def get_requirements(self) -> dict[str, Any]:
        return {"prediction": {}}

    def initialize_with_provider(self, provider: Any) -> None:
        super().initialize_with_provider(provider)
        reductions = provider.requirement_providers["prediction"].predictor.emulator.arrays
        with logged(self.log):
            self._terms = [term for one in _data_sets(self.data) for term in one.reduced_terms(reductions)]

    def logp(self, _derived: Any = None, A_planck: float = 1.0) -> float:
        theory = copy.copy(self.provider.get_prediction())
        theory.point = theory.point | {"A_planck": A_planck}
        return -total_chi2(self._terms, theory).item() / 2

    def get_version(self) -> str:
        return __version__


def _data_sets(names: Any) -> tuple[DataSet, ...]:
    if not names:
        raise InputError(
            "Name the data, as in `data: [planck-2018, desi-dr2]`. `nuodds list data` shows them."
        )
    return select(several(names))
