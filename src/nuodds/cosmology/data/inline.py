"""Gaussian measurements of H0 and τ, written as `H0=73.04+-1.04`."""

import math
import re
from dataclasses import dataclass

import numpy as np

from nuodds.cosmology.data.data_set import DataSet, Ready
from nuodds.cosmology.data.named import TAU
from nuodds.cosmology.parameters import H0_RANGE
from nuodds.cosmology.theory import Theory
from nuodds.errors import InputError
from nuodds.results import Array

_QUANTITIES = {
    "h0": ("H0", "Hubble-constant", H0_RANGE, "H0=73.04+-1.04"),
    "tau": ("tau", TAU, (0.0, 0.8), "tau=0.055+-0.009"),
}


@dataclass(frozen=True)
class Measured:
    name: str
    mean: float
    error: float

    def chi2(self, theory: Theory) -> Array:
        hubble = theory.hubble_constant
        value = hubble if self.name == "H0" else np.broadcast_to(theory.point[self.name], hubble.shape)
        return ((value - self.mean) / self.error) ** 2


def inline_gaussian(text: str) -> DataSet:
    given, _, figures = text.partition("=")
    key = given.strip().lower().replace("τ", "tau")
    if key not in _QUANTITIES:
        raise InputError(f"{text!r} is no file, and only H0 and tau can be given as data: H0=73.04+-1.04.")
    name, tag, (low, high), example = _QUANTITIES[key]
    try:
        mean, error = map(float, re.split(r"\+/?-|±", figures))
    except ValueError:
        raise InputError(f"Cannot read {text!r}. Give a mean and an error, such as {example}.") from None
    if not (low < mean < high and 1e-6 * mean < error < math.inf):
        raise InputError(
            f"In {text!r} the mean must lie between {low:g} and {high:g}, and the error be positive "
            f"(over a millionth of it), such as {example}."
        )
    description = f"{name} = {mean:.10g} ± {error:.10g}"
    recipe = Ready(Measured(name, mean, error))
    return DataSet(f"{name}={mean:.10g}+-{error:.10g}", description, (), (tag,), recipe)
