"""The CAMB calls that an emulator is fitted to."""

from dataclasses import dataclass

import numpy as np

from nuodds.cosmology.emulator.blocks import BLOCKS, SPECTRAL_BLOCKS, amplitude, positions
from nuodds.cosmology.emulator.file import Emulator
from nuodds.cosmology.parameters import PARAMETERS, Point
from nuodds.results import Array


@dataclass(frozen=True)
class TrainingSet:
    points: Point
    outputs: dict[str, Array]
    """For each block, (call, output)."""

    def __len__(self) -> int:
        return len(self.outputs["drag"])

    def __add__(self, other: "TrainingSet") -> "TrainingSet":
        return TrainingSet(
            {name: np.concatenate([values, other.points[name]]) for name, values in self.points.items()},
            {block: np.concatenate([values, other.outputs[block]]) for block, values in self.outputs.items()},
        )

    @classmethod
    def from_calls(cls, calls: list[dict[str, Array]]) -> "TrainingSet":
        def stacked(key: str) -> Array:
            return np.array([call[key] for call in calls]).reshape(len(calls), -1)

        points = dict(zip(PARAMETERS, stacked("parameters").T, strict=True))
        spectra = stacked("spectra")
        outputs = {
            block: spectra[:, positions(block)] / amplitude(block, points)[:, None]
            for block in SPECTRAL_BLOCKS
        }
        outputs["drag"] = np.log(stacked("rdrag"))
        outputs["growth"] = (
            np.log(np.hstack([stacked("sigma8"), stacked("fsigma8")])) - points["logA"][:, None] / 2
        )
        return cls(points, outputs)

    @classmethod
    def from_emulator(cls, emulator: Emulator) -> "TrainingSet":
        """The calls behind an emulator, which it keeps as weights of its components."""
        arrays = emulator.arrays
        points = emulator.training_points
        return cls(
            points, {b: arrays[f"training/{b}"] @ arrays[f"{b}/components"].astype(float) for b in BLOCKS}
        )
