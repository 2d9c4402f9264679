"""A data set: what it is, what it must not be combined with, and its likelihood in two forms."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from nuodds.cosmology.theory import Term
from nuodds.errors import InputError
from nuodds.results import Array

Reduction = dict[str, Array]


class Recipe(Protocol):
    """How one kind of likelihood is computed. Both forms have the same additive constant."""

    def raw(self) -> Term:
        """The likelihood as its makers define it, for `CambTheory`."""

    def reduce(self, basis: Array) -> Reduction:
        """The arrays that `reduced` needs, from the raw files."""

    def reduced(self, stored: Reduction) -> Term:
        """The fast form, for an emulator with that basis."""


@dataclass(frozen=True, eq=False)
class DataSet:
    name: str
    description: str
    references: tuple[str, ...]
    data: tuple[str, ...]
    """The observations behind it. Two sets that share one cannot be multiplied."""
    recipe: Recipe
    bao_redshifts: tuple[float, ...] = ()
    """These stand in for `data` where a user's file has no tags."""
    calibrated: bool = False
    """Depends on A_planck, whose prior is not part of any data set."""
    primary_cmb: bool = False
    """Holds the CMB spectra at high ℓ."""

    def raw_terms(self) -> list[Term]:
        return [self.recipe.raw()]

    def reduced_terms(self, reductions: Mapping[str, Array]) -> list[Term]:
        prefix = f"{self.name}."
        stored = {key.removeprefix(prefix): reductions[key] for key in reductions if key.startswith(prefix)}
        try:
            return [self.recipe.reduced(stored)]
        except KeyError:
            raise InputError(
                f"This emulator holds no reduction of {self.name}. Build it again with `nuodds train`."
            ) from None

    def reduce(self, basis: Array) -> Reduction:
        return {f"{self.name}.{key}": array for key, array in self.recipe.reduce(basis).items()}


@dataclass(frozen=True, eq=False)
class Ready:
    """The recipe of a likelihood that needs neither files nor a reduction."""

    term: Term

    def raw(self) -> Term:
        return self.term

    def reduce(self, basis: Array) -> Reduction:
        return {}

    def reduced(self, stored: Reduction) -> Term:
        return self.term
