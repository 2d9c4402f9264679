"""CAMB's results on disk, one file a call, so that a killed training run loses nothing."""

import zipfile
import zlib
from pathlib import Path

import numpy as np

from nuodds.cosmology.camb_theory import SETTINGS, import_camb
from nuodds.files import written_whole
from nuodds.results import Array


class Checkpoint:
    """The calls of one round. Whatever decides them is in the files' names, so runs never mix."""

    def __init__(self, folder: Path, identity: object) -> None:
        stamp = repr((identity, SETTINGS, import_camb().__version__))
        self._stem = folder / f"{zlib.crc32(stamp.encode()):08x}"

    def path(self, index: int) -> Path:
        return Path(f"{self._stem}-{index}.npz")

    def save(self, index: int, call: dict[str, Array]) -> None:
        with written_whole(self.path(index)) as scratch:
            np.savez(scratch, **call)  # type: ignore[arg-type]

    def load(self, index: int) -> dict[str, Array] | None:
        """None for a call that is missing or damaged, which is then made again."""
        try:
            with np.load(self.path(index), allow_pickle=False) as stored:
                return dict(stored)
        except (OSError, ValueError, EOFError, zipfile.BadZipFile):
            return None
