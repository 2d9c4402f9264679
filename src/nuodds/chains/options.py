"""What a user can say about a chain where its files are silent."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from nuodds.errors import InputError, flag, unknown_name
from nuodds.options import named_values, several

SHAPES = ("spline", "kernel", "gaussian", "half-gaussian", "exponential")

_CHOICES = {"mass_prior": ("flat", "log"), "stored": ("likelihood", "posterior"), "shape": SHAPES}


@dataclass(frozen=True)
class ChainOptions:
    burn_in: float | None = None
    mass_column: str | None = None
    degeneracy: float | None = None
    mass_prior: str | None = None
    prior_range: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    sampled: tuple[str, ...] = ()
    stored: str | None = None
    shape: str = "spline"


def chain_options(**options: Any) -> ChainOptions:
    """Check the API's keyword options; None stands for the default."""
    known = [option.name for option in fields(ChainOptions)]
    for name in options:
        if name not in known:
            raise unknown_name("chain option", name, known)
    given = {name: value for name, value in options.items() if value is not None}
    for name, choices in _CHOICES.items():
        if given.get(name, choices[0]) not in choices:
            raise unknown_name(flag(name), str(given[name]), choices)
    if not 0 <= given.get("burn_in", 0) < 1:
        raise InputError(
            f"--burn-in is a fraction of each file, from 0 to below 1, not {given['burn_in']:g}."
        )
    if not 0 < given.get("degeneracy", 1) < math.inf:
        raise InputError(f"--degeneracy must be a positive number, not {given['degeneracy']:g}.")
    given["prior_range"] = _ranges(given.get("prior_range", {}))
    given["sampled"] = tuple(
        dict.fromkeys(
            name.strip() for names in several(given.get("sampled", ())) for name in names.split(",")
        )
    )
    return ChainOptions(**given)


def _ranges(given: Mapping[str, Any] | Iterable[str]) -> dict[str, tuple[float, float]]:
    ranges = {}
    for name, value in named_values(given):
        try:
            lower, upper = map(float, value.split(",") if isinstance(value, str) else value)
        except (TypeError, ValueError):
            lower = upper = math.nan
        if not (name and lower < upper):
            raise InputError(f"--prior-range takes NAME=LO,HI with LO below HI, not '{name}={value}'.")
        ranges[name] = (lower, upper)
    return ranges
