"""From what users type after `--data` to data sets."""

import os
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

from nuodds.catalogue import loader
from nuodds.catalogue.overlap import refuse_overlap
from nuodds.cosmology.data.bao import bao_entry, bao_files
from nuodds.cosmology.data.data_set import DataSet
from nuodds.cosmology.data.inline import inline_gaussian
from nuodds.cosmology.data.named import BUNDLES, REDUCIBLE
from nuodds.cosmology.data.supernovae import is_supernova_table, supernova_dataset, supernova_files
from nuodds.errors import InputError, unknown_name
from nuodds.files import PathLike
from nuodds.results import Array

__all__ = ["DataSet", "named_data_sets", "reduce_all", "select"]

_SAME_REDSHIFT = 0.05
"""BAO measurements this close in z are taken to share galaxies, unless both say which data they use."""


def select(names: Sequence[PathLike]) -> tuple[DataSet, ...]:
    """The data sets behind names, bundles, inline Gaussians and users' files. A repeated part counts once."""
    parts: dict[str, str] = {}
    for given in map(str, names):
        name = given.strip().lower()
        if name in BUNDLES:
            parts |= {part: name for part in BUNDLES[name].parts if part not in parts}
        else:
            parts.setdefault(name if name in _known() else given, "")
    chosen = tuple(map(_resolve, parts))
    refuse_overlap(
        loader.Entry(name=f"{bundle} ({one.name})" if bundle else one.name, data=one.data)
        for one, bundle in zip(chosen, parts.values(), strict=True)
    )
    _refuse_shared_redshifts(chosen)
    return chosen


def reduce_all(basis: Array) -> dict[str, Array]:
    """What every named set needs to run without its raw files, for basis spectra of shape (k, 5 × 3001)."""
    return {key: array for one in REDUCIBLE.values() for key, array in one.reduce(basis).items()}


def named_data_sets() -> list[loader.Entry]:
    """The name, description, references and tags of every data set and bundle."""
    entries = []
    for name in sorted(_known()):
        parts = select([name])
        entries.append(
            loader.Entry(
                name=name,
                description=BUNDLES[name].description if name in BUNDLES else parts[0].description,
                references=tuple(dict.fromkeys(key for part in parts for key in part.references)),
                data=tuple(tag for part in parts for tag in part.data),
            )
        )
    return entries


def _known() -> list[str]:
    return [*BUNDLES, *REDUCIBLE, *loader.names("bao")]


def _resolve(text: str) -> DataSet:
    if text in REDUCIBLE:
        return REDUCIBLE[text]
    if loader.is_entry("bao", text):
        return bao_entry(text)
    if os.path.isfile(text):  # noqa: PTH113
        return _from_files(Path(text), None)
    first, comma, second = (part.strip() for part in text.partition(","))
    if comma and os.path.isfile(first):  # noqa: PTH113
        return _from_files(Path(first), Path(second).expanduser() if second else None)
    if "=" in text and os.sep not in text.replace("+/-", ""):
        return inline_gaussian(text)
    if comma and first.lower() in _known():
        raise InputError(f"{text!r} names several data sets. Give each after its own --data.")
    if Path(first).suffix or os.sep in first:
        raise InputError(f"There is no file {first}. Check its path.")
    raise unknown_name("data set", text, _known())


def _from_files(path: Path, covariance: Path | None) -> DataSet:
    suffix = path.suffix.lower()
    if suffix in (".toml", ".dataset"):
        if covariance:
            raise InputError(f"{path} sets its own covariance. Leave out {covariance}.")
        return bao_entry(path) if suffix == ".toml" else supernova_dataset(path)
    if not is_supernova_table(path):
        return bao_files(path, covariance)
    if covariance is None:
        raise InputError(f"{path} is a supernova table. Add its covariance: --data TABLE,COVARIANCE.")
    return supernova_files(path, covariance)


def _refuse_shared_redshifts(chosen: Sequence[DataSet]) -> None:
    for first, second in combinations(chosen, 2):
        if first.data and second.data:
            continue
        for z in first.bao_redshifts:
            if any(abs(z - other) < _SAME_REDSHIFT for other in second.bao_redshifts):
                raise InputError(
                    f"{first.name} and {second.name} overlap: both measure BAO near z = {z:g}. Keep one or, "
                    "if they share no galaxies, give yours as a TOML file with a `data` tag of its own."
                )
