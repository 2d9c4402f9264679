"""The emulator's file: a NumPy archive of plain arrays and one JSON header."""

import zipfile
import zlib
from collections.abc import Iterator, Mapping
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from nuodds.cosmology.checkpoints import save_arrays
from nuodds.cosmology.emulator.blocks import SPECTRAL_BLOCKS, positions
from nuodds.cosmology.parameters import PARAMETERS, Point, default_point
from nuodds.cosmology.theory import LMAX, SPECTRA
from nuodds.errors import InputError
from nuodds.files import PathLike
from nuodds.results import Array, Record

FORMAT_VERSION = 1
SHIPPED = Path(__file__).with_name("shipped.npz")

_OTHER_MODEL = 50.0
"""The squared distance between a point with an extension on and one with it off."""
_MAX_BYTES = 2e9
_DAMAGE = (OSError, EOFError, KeyError, ValueError, NotImplementedError, zipfile.BadZipFile, zlib.error)


class Header(Record, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    nuodds: str
    camb: str
    settings: dict[str, Any]
    calls: int
    parameters: tuple[str, ...]
    """The columns of the stored training points."""
    features: tuple[str, ...]
    """The columns of every block's exponents."""
    region: dict[str, tuple[float, float]]
    """The range of each parameter, of H0 and of w + wa over which training points were left out and predicted."""


class Emulator:
    """A trained emulator with the reduced data sets. Arrays are read, and checked, on first use."""

    def __init__(self, header: Header, arrays: Mapping[str, Array], origin: str = "in memory") -> None:
        self.header, self.arrays, self.origin = header, arrays, origin

    @property
    def replicas(self) -> int:
        return len(self.arrays["drag/perturbations"])

    @cached_property
    def training_points(self) -> Point:
        """A parameter that is newer than the emulator was at its default."""
        defaults = {name: np.full(self.header.calls, value) for name, value in default_point().items()}
        return defaults | dict(zip(self.header.parameters, self.arrays["training/points"].T, strict=True))

    def nearest_calls(self, point: Point) -> Array:
        """One training point for each replica: those nearest to these samples, with the same extensions on."""
        distance = np.zeros(self.header.calls)
        for name, trained in self.training_points.items():
            parameter, values = PARAMETERS[name], np.asarray(point[name])
            if name != "A_planck":
                distance += np.nan_to_num(
                    (trained - values.mean()) ** 2 / (values.var() + 4 * parameter.step**2)
                )
            if parameter.extension:
                off_there, off_here = (np.isnan(v) | (v == parameter.default) for v in (trained, values))
                distance += _OTHER_MODEL * (off_there != off_here.all())
        return np.resize(np.argsort(distance), self.replicas)

    def block_columns(self) -> dict[str, slice]:
        """Which of the basis spectra belong to each spectral block."""
        ends = np.cumsum([len(self.arrays[f"{block}/coefficients"]) for block in SPECTRAL_BLOCKS])
        return dict(zip(SPECTRAL_BLOCKS, map(slice, [0, *ends[:-1]], ends), strict=True))

    @cached_property
    def basis(self) -> Array:
        """The basis spectra, flattened, one to a row."""
        columns = self.block_columns()
        basis = np.zeros((columns[SPECTRAL_BLOCKS[-1]].stop, len(SPECTRA) * (LMAX + 1)))
        for block, rows in columns.items():
            basis[rows, positions(block)] = self.arrays[f"{block}/components"]
        return basis

    def save(self, path: PathLike) -> None:
        header = np.frombuffer(msgspec.json.encode(self.header), dtype=np.uint8)
        save_arrays(path, {"header": header, **self.arrays})


class _Archive(Mapping[str, Array]):
    def __init__(self, path: Path) -> None:
        self._path = path
        self._read: dict[str, Array] = {}
        try:
            self._zip = zipfile.ZipFile(path)
        except _DAMAGE as error:
            raise damaged(path, error) from None
        if sum(member.file_size for member in self._zip.infolist()) > _MAX_BYTES:
            raise InputError(f"{path} holds more than the {_MAX_BYTES / 1e9:.0f} GB that an emulator may.")
        self._names = [name.removesuffix(".npy") for name in self._zip.namelist()]

    def __getitem__(self, name: str) -> Array:
        if name not in self._read:
            try:
                with self._zip.open(f"{name}.npy") as member:
                    self._read[name] = np.lib.format.read_array(member, allow_pickle=False)
                    member.read()  # The checksum is compared at the member's end.
            except _DAMAGE as error:
                raise damaged(self._path, error) from None
        return self._read[name]

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return (name for name in self._names if name != "header")

    def __len__(self) -> int:
        return len(self._names) - 1


def damaged(path: PathLike, error: Exception) -> InputError:
    return InputError(
        f"{path} is damaged or is not an emulator ({error}). Copy it again, or rebuild it with `nuodds train`."
    )


def load_emulator(path: PathLike | None = None) -> Emulator:
    """The emulator in `path`, or the one that nuodds ships."""
    file = SHIPPED if path is None else Path(path)
    if not file.is_file():
        raise InputError(f"There is no emulator at {file}. `nuodds train --output {file}` makes one.")
    return _load(file.resolve(), file.stat().st_mtime_ns)


@lru_cache(maxsize=4)
def _load(file: Path, modified: int) -> Emulator:
    arrays = _Archive(file)
    try:
        fields = msgspec.json.decode(arrays["header"].tobytes(), type=dict)
        if fields.get("format_version") != FORMAT_VERSION:
            raise InputError(f"{file} has format {fields.get('format_version')}. Upgrade nuodds to read it.")
        return Emulator(msgspec.convert(fields, Header), arrays, "shipped" if file == SHIPPED else str(file))
    except (msgspec.DecodeError, msgspec.ValidationError) as error:
        raise damaged(file, error) from None
