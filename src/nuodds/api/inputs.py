"""The options that commands share, and the one place that turns them into objects."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict, Unpack

import msgspec
import numpy as np

from nuodds.catalogue.cosmology import DEFAULT_COSMOLOGY, load_cosmology
from nuodds.catalogue.oscillation import OscillationFit
from nuodds.errors import InputError, flag, unknown_name
from nuodds.files import PathLike, read_text
from nuodds.mass_likelihood import MassLikelihood
from nuodds.ordering.model import ElementsChoice, LabChoice, Model, PriorChoice, build_model
from nuodds.ordering.support import number_pair
from nuodds.results import FORMAT_VERSION, Provenance


class ChainOptions(TypedDict, total=False):
    """How a chain is read: the fields of `nuodds.chains.options.ChainOptions`."""

    burn_in: float | None
    mass_column: str | None
    degeneracy: float | None
    mass_prior: str | None
    prior_range: Mapping[str, Any] | Iterable[str] | None
    sampled: Iterable[str] | None
    stored: str | None
    shape: str | None


class SourceOptions(ChainOptions, total=False):
    """One of `cosmology`, `limit`, `gaussian`, `exponential`, `table` and `chain`, with its own options."""

    cosmology: Any
    """A catalogue name, a TOML file, a `MassLikelihood`, or a result (or its JSON file) that holds one."""
    limit: float | None
    centre: float | None
    credibility: float | None
    gaussian: Sequence[float] | None
    exponential: float | None
    table: PathLike | None
    table_kind: str | None
    chain: Any


class ModelOptions(TypedDict, total=False):
    """Everything but cosmology."""

    oscillation: PathLike | OscillationFit | None
    lab: LabChoice | Iterable[LabChoice] | None
    matrix_elements: ElementsChoice | Iterable[ElementsChoice] | None
    prior: PriorChoice | Iterable[PriorChoice] | None
    mass_range: Sequence[float] | None
    location_range: Sequence[float] | None
    width_range: Sequence[float] | None
    truncate: bool | None


class Options(SourceOptions, ModelOptions, total=False):
    pass


_SOURCES = ("cosmology", "limit", "gaussian", "exponential", "table", "chain")
_BELONGS_TO = {
    "centre": ("limit",),
    "credibility": ("limit", "exponential"),
    "table_kind": ("table",),
    **dict.fromkeys(ChainOptions.__annotations__, ("chain",)),
}


class _Stored(msgspec.Struct):
    mass_likelihood: MassLikelihood
    format_version: int = FORMAT_VERSION


def given(options: Mapping[str, Any], group: type) -> dict[str, Any]:
    """The options that are set, after refusing any that the group does not have."""
    for key in options.keys() - group.__annotations__.keys():
        raise unknown_name("option", key, group.__annotations__)
    # An iterator is read once, and provenance needs it again.
    values = {key: list(value) if hasattr(value, "__next__") else value for key, value in options.items()}
    return {key: value for key, value in values.items() if not _is_unset(value)}


def part(options: Mapping[str, Any], group: type) -> dict[str, Any]:
    """The options that belong to one group."""
    return {key: value for key, value in options.items() if key in group.__annotations__}


def resolve(options: Mapping[str, Any]) -> tuple[MassLikelihood, Model]:
    """L(Σ) and the model, from `given` options."""
    cosmology = mass_likelihood(**part(options, SourceOptions))
    return cosmology, build_model([cosmology], **part(options, ModelOptions))


def mass_likelihood(**source: Unpack[SourceOptions]) -> MassLikelihood:
    """L(Σ) from the one source that is given, or else from the default cosmology."""
    options = given(source, SourceOptions)
    chosen = [key for key in _SOURCES if key in options]
    if len(chosen) > 1:
        raise InputError(
            f"L(Σ) comes from one source, but {' and '.join(map(flag, chosen))} are given. Keep one."
        )
    kind = chosen[0] if chosen else "cosmology"
    value = options.pop(kind, DEFAULT_COSMOLOGY)
    for key in options:
        if kind not in _BELONGS_TO[key]:
            owners = " or ".join(map(flag, _BELONGS_TO[key]))
            raise InputError(f"{flag(key)} only applies with {owners}. Add that, or leave it out.")
    match kind:
        case "limit":
            return MassLikelihood.from_limit(value, **options)
        case "gaussian":
            return MassLikelihood.from_gaussian(*number_pair("Gaussian", value))
        case "exponential":
            return MassLikelihood.from_exponential(value, **options)
        case "table":
            return MassLikelihood.from_table(value, options.get("table_kind"))
        case "chain":
            from nuodds.chains.likelihood import mass_likelihood_of

            return mass_likelihood_of(value, **options)
    return named_likelihood(value)


def named_likelihood(cosmology: Any) -> MassLikelihood:
    """L(Σ) from anything that the option `cosmology` takes."""
    if isinstance(cosmology, str | os.PathLike):
        is_stored = Path(cosmology).suffix.lower() == ".json"
        return _stored(cosmology) if is_stored else load_cosmology(cosmology)
    if isinstance(cosmology, dict):
        # As provenance keeps it.
        return msgspec.convert(cosmology, MassLikelihood)
    curve = getattr(cosmology, "mass_likelihood", cosmology)
    if not isinstance(curve, MassLikelihood):
        raise InputError(
            f"This {type(cosmology).__name__} holds no L(Σ). Give a name, a file, a MassLikelihood, "
            "or a result in which the mass was free."
        )
    return curve


def provenance(command: str, options: Mapping[str, Any], references: Iterable[str]) -> Provenance:
    if hasattr(options.get("cosmology"), "mass_likelihood"):
        options = {**options, "cosmology": named_likelihood(options["cosmology"])}
    as_json = msgspec.json.decode(msgspec.json.encode(options, enc_hook=_describe))
    return Provenance(command=command, options=as_json, references=tuple(dict.fromkeys(references)))


def shared_fields(cosmology: MassLikelihood, model: Model) -> dict[str, Any]:
    """The fields of a `SpectrumResult`."""
    return {"mass_likelihood": cosmology, **model_fields(model)}


def model_fields(model: Model) -> dict[str, Any]:
    return {"oscillation": model.oscillation.name, "lab": tuple(r.name for r in model.laboratory.results)}


def _stored(path: PathLike) -> MassLikelihood:
    try:
        stored = msgspec.json.decode(read_text(path), type=_Stored)
    except msgspec.DecodeError as error:
        raise InputError(
            f"{path} holds no L(Σ): {error}. Give the --json output of a fit or of odds."
        ) from None
    if stored.format_version > FORMAT_VERSION:
        raise InputError(f"{path} was written by a newer nuodds. Upgrade to read it.")
    return stored.mass_likelihood


def _is_unset(value: Any) -> bool:
    return value is None or (isinstance(value, list | tuple) and not value)


def _describe(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return (
        list(value)
        if isinstance(value, type({}.keys()))
        else getattr(value, "__name__", type(value).__name__)
    )
