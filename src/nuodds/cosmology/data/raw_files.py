"""The makers' own files: from the folder that NUODDS_DATA names, or downloaded and checked by hash."""

import os
import zipfile
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nuodds.errors import InputError
from nuodds.files import written_whole
from nuodds.results import Array


class Source(NamedTuple):
    sha256: str
    url: str
    """Of the file, or of a zip archive that holds it."""


@cache
def sources() -> dict[str, Source]:
    """Every raw file that we use, by its path under NUODDS_DATA/cosmology."""
    lines = Path(__file__).with_name("raw_files.txt").read_text(encoding="utf-8").splitlines()
    return {name: Source(*source) for name, *source in map(str.split, lines)}


def raw_file(name: str) -> Path:
    folder = os.environ.get("NUODDS_DATA")
    if not folder:
        return download(name, sources()[name], _pooch().os_cache("nuodds") / "cosmology")
    path = Path(folder, "cosmology", name)
    if not path.is_file():
        raise InputError(f"{path} is missing. Put it there, or unset NUODDS_DATA to have it downloaded.")
    return path


def raw_array(name: str) -> Array:
    return np.loadtxt(raw_file(name))


def download(name: str, source: Source, folder: Path) -> Path:
    """The file `name` in `folder`, fetched unless it is there with the right hash."""
    pooch = _pooch()
    target = folder / name
    if target.is_file() and pooch.file_hash(target) == source.sha256:
        return target
    with written_whole(target) as scratch:
        try:
            pooch.HTTPDownloader(timeout=60)(source.url, scratch, None)
            if source.url.endswith(".zip"):
                with zipfile.ZipFile(scratch) as archive:
                    member = {Path(path).name: path for path in archive.namelist()}[target.name]
                    content = archive.read(member)
                scratch.write_bytes(content)
        except (OSError, KeyError, zipfile.BadZipFile) as error:
            raise InputError(
                f"Cannot download {target.name} from {source.url} ({type(error).__name__}). "
                f"Try again, or set NUODDS_DATA to a folder that holds cosmology/{name}."
            ) from None
        if pooch.file_hash(scratch) != source.sha256:
            raise InputError(
                f"{source.url} came with the wrong SHA-256 hash, and was discarded. "
                f"Try again, or set NUODDS_DATA to a folder that holds cosmology/{name}."
            )
    return target


def _pooch() -> Any:
    try:
        import pooch
    except ImportError:
        raise InputError("Downloading data needs Pooch: pip install '.[camb]', or set NUODDS_DATA.") from None
    return pooch
