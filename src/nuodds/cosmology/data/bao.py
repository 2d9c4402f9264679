"""Gaussian measurements of BAO distances and growth, from the catalogue or in DESI's file format."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, get_args

import numpy as np
from msgspec import Meta

from nuodds.catalogue.loader import Entry, load
from nuodds.cosmology.background import LIGHT_SPEED, MAX_REDSHIFT
from nuodds.cosmology.data.data_set import DataSet, Ready, Reduction
from nuodds.cosmology.data.raw_files import raw_file
from nuodds.cosmology.data.terms import Gaussian, gaussian
from nuodds.cosmology.data.text_files import number, read_covariance, read_rows
from nuodds.cosmology.theory import GROWTH_REDSHIFTS, Term, Theory
from nuodds.errors import InputError, unknown_name
from nuodds.results import Array, Record

Quantity = Literal["DM_over_rs", "DH_over_rs", "DV_over_rs", "DA_over_rs", "rs_over_DV", "Hz_rs", "f_sigma8"]
Positive = Annotated[float, Meta(gt=0)]

MAX_MEASUREMENTS = 1000
_SPELLINGS = {name.lower(): name for name in get_args(Quantity)}


class Measurement(Record, frozen=True, kw_only=True):
    z: Positive
    quantity: Quantity
    value: Positive
    error: Positive


class RawFiles(Record, frozen=True, kw_only=True):
    mean: str
    covariance: str
    rows: tuple[int, ...] = ()
    """Those kept, counted from 1; all by default."""


class BaoEntry(Entry, frozen=True, kw_only=True):
    measurements: Annotated[tuple[Measurement, ...], Meta(min_length=1, max_length=MAX_MEASUREMENTS)]
    correlations: tuple[tuple[int, int, float], ...] = ()
    """Two measurements, counted from 1, and their correlation coefficient."""
    fiducial_rdrag: Positive = 1.0
    """In Mpc, where the values are D_M r_fid / r_d and H r_d / r_fid."""
    rdrag_rescale: Positive = 1.0
    raw: RawFiles | None = None


@dataclass(frozen=True, eq=False)
class Distances:
    """One quantity a row, each at its own redshift, with r_d multiplied by `rdrag_scale`."""

    redshifts: tuple[float, ...]
    quantities: tuple[str, ...]
    rdrag_scale: float = 1.0

    @cached_property
    def _nodes(self) -> tuple[float, ...]:
        return tuple(sorted(set(self.redshifts)))

    @cached_property
    def _growth_nodes(self) -> tuple[float, ...]:
        rows = zip(self.redshifts, self.quantities, strict=True)
        return tuple(sorted({z for z, quantity in rows if quantity == "f_sigma8"}))

    def __call__(self, theory: Theory) -> Array:
        per_rdrag = 1 / (self.rdrag_scale * theory.rdrag)
        transverse = theory.transverse_distance(self._nodes) * per_rdrag
        radial = theory.hubble_distance(self._nodes) * per_rdrag
        growth = theory.fsigma8(self._growth_nodes) if self._growth_nodes else transverse[:0]
        values = np.empty((len(self.redshifts), transverse.shape[1]))
        for row, (z, quantity) in enumerate(zip(self.redshifts, self.quantities, strict=True)):
            node = self._nodes.index(z)
            match quantity:
                case "DM_over_rs":
                    values[row] = transverse[node]
                case "DH_over_rs":
                    values[row] = radial[node]
                case "DA_over_rs":
                    values[row] = transverse[node] / (1 + z)
                case "Hz_rs":
                    values[row] = LIGHT_SPEED / radial[node]
                case "f_sigma8":
                    values[row] = growth[self._growth_nodes.index(z)]
                case _:
                    volume = np.cbrt(z * transverse[node] ** 2 * radial[node])
                    values[row] = volume if quantity == "DV_over_rs" else 1 / volume
        return values


@dataclass(frozen=True, eq=False)
class _Published:
    """Printed figures for the fast path, and the survey's full-precision files for checks."""

    term: Gaussian
    files: RawFiles
    rdrag_scale: float

    def raw(self) -> Term:
        redshifts, quantities, mean = _read_mean(raw_file(self.files.mean))
        covariance = read_covariance(raw_file(self.files.covariance))
        kept = [row - 1 for row in self.files.rows] or list(range(len(mean)))
        distances = Distances(
            tuple(redshifts[i] for i in kept), tuple(quantities[i] for i in kept), self.rdrag_scale
        )
        return gaussian(distances, mean[kept], covariance[np.ix_(kept, kept)], self.files.covariance)

    def reduce(self, basis: Array) -> Reduction:
        return {}

    def reduced(self, stored: Reduction) -> Term:
        return self.term


def bao_entry(name: str | Path) -> DataSet:
    """A catalogue entry by its name, or a user's TOML file of the same form by its path."""
    entry = load("bao", name, BaoEntry)
    rows = entry.measurements
    correlation = np.eye(len(rows))
    for first, second, coefficient in entry.correlations:
        if first == second or not (1 <= first <= len(rows) and 1 <= second <= len(rows)):
            raise InputError(
                f"{name}: a correlation joins measurements {first} and {second}. "
                f"Name two different ones, counted from 1 to {len(rows)}."
            )
        correlation[first - 1, second - 1] = correlation[second - 1, first - 1] = coefficient
    scale = entry.rdrag_rescale / entry.fiducial_rdrag
    distances = Distances(tuple(row.z for row in rows), tuple(row.quantity for row in rows), scale)
    mean, errors = np.array([(row.value, row.error) for row in rows]).T
    term = _checked(distances, mean, correlation * np.outer(errors, errors), name, name)
    recipe = _Published(term, entry.raw, scale) if entry.raw and isinstance(name, str) else Ready(term)
    return DataSet(entry.name, entry.description, entry.references, entry.data, recipe, distances.redshifts)


def bao_files(mean_file: Path, covariance_file: Path | None) -> DataSet:
    """Rows of redshift, value and quantity, and their covariance, by default in the file beside them."""
    redshifts, quantities, mean = _read_mean(mean_file)
    covariance_file = covariance_file or _covariance_beside(mean_file)
    distances = Distances(redshifts, quantities)
    term = _checked(distances, mean, read_covariance(covariance_file), mean_file, covariance_file)
    description = f"{len(mean)} BAO measurements, with the covariance in {covariance_file}"
    return DataSet(str(mean_file), description, (), (), Ready(term), redshifts)


def _checked(
    distances: Distances, mean: Array, covariance: Array, source: str | Path, covariance_source: str | Path
) -> Gaussian:
    for z, quantity, value in zip(distances.redshifts, distances.quantities, mean, strict=True):
        furthest = GROWTH_REDSHIFTS[-1] if quantity == "f_sigma8" else MAX_REDSHIFT
        if not 0 < z <= furthest:
            raise InputError(f"{source}: {quantity} is at z = {z:g}. Give 0 < z ≤ {furthest:g}.")
        ratio = value * distances.rdrag_scale if quantity.endswith("over_rs") else 1
        if quantity == "Hz_rs":
            ratio = LIGHT_SPEED * distances.rdrag_scale / max(value, 1e-9)
        # No distance in the universe is 150 sound horizons.
        if value <= 0 or ratio > 150:
            raise InputError(
                f"{source}: {value:g} at z = {z:g} cannot be {quantity}. If the values are scaled by a "
                "fiducial sound horizon, give them in a TOML file with fiducial_rdrag."
            )
    return gaussian(distances, mean, covariance, str(covariance_source))


def _covariance_beside(mean_file: Path) -> Path:
    start, word, end = mean_file.name.rpartition("mean")
    names = [f"{start}cov{end}"] if word else []
    names += [f"{mean_file.stem}_{ending}" for ending in ("covtot.txt", f"cov{mean_file.suffix}")]
    for name in names:
        if mean_file.with_name(name).is_file():
            return mean_file.with_name(name)
    raise InputError(
        f"Found no covariance beside {mean_file} (looked for {', '.join(names)}). "
        "Name both files: --data MEAN,COVARIANCE."
    )


def _read_mean(path: Path) -> tuple[tuple[float, ...], tuple[str, ...], Array]:
    redshifts, quantities = [], []
    values: list[float] = []
    for place, cells in read_rows(path):
        if cells[0].startswith("#") or (not values and not _is_measurement(cells)):
            continue
        if len(cells) != 3:
            raise InputError(f"{place}: {len(cells)} columns. Give a redshift, a value and a quantity.")
        quantity = cells[2].lower().removeprefix("bao_").replace("_rd", "_rs").replace("rd_", "rs_")
        if quantity not in _SPELLINGS:
            raise InputError(f"{place}: {unknown_name('quantity', cells[2], _SPELLINGS.values())}")
        redshifts.append(number(cells[0], place))
        values.append(number(cells[1], place))
        quantities.append(_SPELLINGS[quantity])
    if not 0 < len(values) <= MAX_MEASUREMENTS:
        raise InputError(
            f"{path} holds {len(values)} BAO measurements. Give 1 to {MAX_MEASUREMENTS} rows such as "
            "'0.51 13.59 DM_over_rs', or a supernova table whose header names zcmb or zHD."
        )
    return tuple(redshifts), tuple(quantities), np.array(values)


def _is_measurement(cells: list[str]) -> bool:
    """Whether a line near the top is meant as data, however broken, and is no title or header."""
    numbers = sum(cell.lstrip("+-.")[:1].isdigit() for cell in cells[:2])
    return numbers == 2 or (numbers == 1 and cells[-1].lower() in _SPELLINGS)
