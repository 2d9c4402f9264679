"""What a figure needs from a result: taken from it where it is there, or else computed from its provenance."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import msgspec

from nuodds.api.double_beta import double_beta
from nuodds.api.inputs import ModelOptions, named_likelihood, part
from nuodds.api.masses import masses
from nuodds.catalogue.laboratory import Laboratory
from nuodds.catalogue.nuclear import MatrixElements
from nuodds.catalogue.oscillation import OscillationFit
from nuodds.errors import InputError
from nuodds.options import several
from nuodds.ordering.double_beta_result import DoubleBetaResult
from nuodds.ordering.masses_result import MassesResult
from nuodds.ordering.model import Model, build_model
from nuodds.ordering.odds_result import OddsResult
from nuodds.ordering.priors import PRIORS
from nuodds.ordering.wording import PosteriorResult, SpectrumResult, ln_quoted
from nuodds.results import Record, Result

R = TypeVar("R", bound=Result)

_RECORDS: dict[str, Any] = {
    "oscillation": OscillationFit,
    "lab": Laboratory,
    "matrix_elements": MatrixElements,
}
_LARGEST_DRIFT = 0.01


def held(result: Any, wanted: type[R]) -> R | None:
    """The result itself or one of its fields, whichever is of this type. A lone chain stands for its result."""
    if len(chains := getattr(result, "chains", ())) == 1:
        result = next(iter(chains))
    fields = msgspec.structs.astuple(result) if isinstance(result, Record) else ()
    return next((found for found in (result, *fields) if isinstance(found, wanted)), None)


def masses_of(result: Result, prior: str | None = None, **options: Any) -> MassesResult:
    """The posteriors under `prior`, by default the result's first."""
    found = held(result, MassesResult)
    if found and prior in (None, found.prior) and not options:
        return found
    return _computed(masses, result, [prior or priors_of(result)[0]], **options)


def double_beta_of(result: Result) -> DoubleBetaResult:
    return held(result, DoubleBetaResult) or _computed(double_beta, result, priors_of(result)[:1])


def priors_of(result: Result) -> list[str]:
    """The priors that the user chose, or else the default one."""
    names = list(stored_odds(result))
    return names if "prior" in options_of(result) else names[:1]


def model_of(result: Result | None, prior: str | None = None) -> Model:
    """The result's oscillation fit, laboratory data and one prior; without a result, the defaults."""
    options = {} if result is None else _model_options(result)
    curves = [] if result is None else [named_likelihood(result)]
    return build_model(curves, **options, prior=[prior] if prior else [])


def options_of(result: Result | None) -> dict[str, Any]:
    """The options of the part of a result that rests on one L(Σ)."""
    found = held(result, SpectrumResult)
    return found.provenance.options if found else {}


def _model_options(result: Result) -> dict[str, Any]:
    options = part(options_of(result), ModelOptions)
    options.pop("prior", None)
    for key in options.keys() & _RECORDS.keys():
        # Provenance keeps a name as it is, and a record as a dictionary.
        given = [options[key]] if isinstance(options[key], dict) else several(options[key])
        chosen = [msgspec.convert(one, _RECORDS[key]) if isinstance(one, dict) else one for one in given]
        options[key] = chosen[0] if key == "oscillation" else chosen
    return options


def stored_odds(result: Result) -> dict[str, Any]:
    if by_prior := held(result, OddsResult):
        return by_prior.priors
    if one := held(result, PosteriorResult):
        return {one.prior: one.odds}
    if len(chains := getattr(result, "chains", ())) > 1:
        raise InputError("This figure shows one chain. Give one root, or in Python one of `result.chains`.")
    reason = getattr(chains[0] if chains else result, "reasons", {}).get(
        "odds", "Give one in which Σ is free."
    )
    raise InputError(f"This result has no odds or masses to draw. {reason}")


def _computed(command: Callable[..., R], result: Result, priors: Iterable[str], **options: Any) -> R:
    for name in priors:
        if name not in PRIORS:
            raise InputError(
                f"This figure needs `{command.__name__}` under the prior {name!r}, which is not built in. "
                f"Run nuodds.{command.__name__} with that prior, and draw its result."
            )
    if "seed" in options_of(result):
        options["seed"] = options_of(result)["seed"]
    again = command(cosmology=named_likelihood(result), prior=priors, **_model_options(result), **options)
    before, after = stored_odds(result), stored_odds(again)
    if any(abs(ln_quoted(before[n]) - ln_quoted(after[n])) > _LARGEST_DRIFT for n in before.keys() & after):
        raise InputError("The inputs of this result have changed since it was computed. Compute it again.")
    return again
