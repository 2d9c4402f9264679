"""CAMB's results on disk, one file a call, so that a killed training run loses nothing."""

from pathlib import Path

import numpy as np

from nuodds.cosmology.camb_theory import CambTheory
from nuodds.cosmology.parameters import PARAMETERS, Point
from nuodds.files import written_whole
from nuodds.results import Array


def compute(point: Point) -> dict[str, Array]:
    """One row of a training set."""
    output = CambTheory(point)
    return {
        "parameters": np.array([point[name] for name in PARAMETERS]),
        "spectra": output.spectra.astype(np.float32),
        "rdrag": output.rdrag[0],
        "sigma8": output.growth[0],
        "fsigma8": output.growth[1],
    }


def save(path: Path, row: dict[str, Array]) -> None:
    with written_whole(path) as scratch:
        np.savez(scratch, allow_pickle=False, **row)
