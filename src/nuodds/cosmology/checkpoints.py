"""Finished pieces of a long run, one file each, so that a killed run loses nothing."""

import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from nuodds.files import PathLike, written_whole
from nuodds.results import Array


def save_arrays(path: PathLike, arrays: Mapping[str, Array]) -> None:
    with written_whole(path) as scratch, scratch.open("wb") as file:
        np.savez(file, **arrays)  # type: ignore[arg-type]


def saved_arrays(path: Path) -> dict[str, Array] | None:
    """None for a piece that is missing or damaged, which is then made again."""
    try:
        with np.load(path, allow_pickle=False) as stored:
            return dict(stored)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile):
        return None
