"""Training in rounds: each refits the emulator, and calls CAMB where the posteriors then lie."""

import zlib
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from nuodds.cosmology.camb_theory import SETTINGS, import_camb, run_camb
from nuodds.cosmology.checkpoints import save_arrays, saved_arrays
from nuodds.cosmology.data.registry import reduce_all
from nuodds.cosmology.emulator.file import Emulator
from nuodds.cosmology.emulator.prediction import Predictor
from nuodds.cosmology.parallel import TaskFailure, run_tasks
from nuodds.cosmology.parameters import Point
from nuodds.cosmology.theory import LMAX, SPECTRA
from nuodds.cosmology.training.build import build_emulator
from nuodds.cosmology.training.first_points import first_point
from nuodds.cosmology.training.plan import Aim, aimed_points
from nuodds.cosmology.training.training_set import TrainingSet
from nuodds.errors import UntrustedError
from nuodds.progress import Progress
from nuodds.results import Array

FIRST_CALLS = 450
"""Calls in the first, broad round of a new emulator; any more are aimed."""
_CALLS_A_ROUND = 320
_ROUNDS_TO_EXTEND = 3
"""A region grows by at most its margin in a round, so a distant posterior takes several."""


@dataclass
class Training:
    folder: Path
    seed: int
    executor: Executor | None
    workers: int | None
    progress: Progress
    failures: list[str] = field(default_factory=list)
    reused: int = 0

    def run(
        self, base: Emulator | None, aims: Sequence[Aim], calls: int
    ) -> tuple[Emulator, dict[str, Array]]:
        """The emulator after `calls` more calls, and its leave-one-out errors."""
        # Missing raw files should stop the run before CAMB starts, not after.
        reduce_all(np.ones((1, len(SPECTRA) * (LMAX + 1))))
        if base is None:
            first = min(calls, FIRST_CALLS)
            known = self._round(
                "first", first, "broad", lambda: [first_point(self.seed, i) for i in range(first)]
            )
            calls, rounds = calls - first, -(-(calls - first) // _CALLS_A_ROUND)
        else:
            known, rounds = TrainingSet.from_emulator(base), min(_ROUNDS_TO_EXTEND, -(-calls // 15))

        for number in range(rounds):
            count = (calls + number) // rounds

            def points(known: TrainingSet = known, number: int = number, count: int = count) -> list[Point]:
                emulator = base if base and number == 0 else self._build(known)[0]
                return aimed_points(
                    aims, count, Predictor(emulator), np.random.default_rng([self.seed, number])
                )

            identity = (
                number,
                count,
                base.header.calls if base else 0,
                [(aim.label, aim.share) for aim in aims],
            )
            known += self._round(identity, count, f"aimed round {number + 1} of {rounds}", points)
        return self._build(known)

    def _build(self, known: TrainingSet) -> tuple[Emulator, dict[str, Array]]:
        emulator, errors = build_emulator(known, self.progress)
        return Emulator(emulator.header, {**emulator.arrays, **reduce_all(emulator.basis)}), errors

    def _round(
        self, identity: object, count: int, label: str, choose: Callable[[], list[Point]]
    ) -> TrainingSet:
        # Whatever decides the calls is in their files' names, so runs never mix.
        stamp = zlib.crc32(repr(((identity, self.seed), SETTINGS, import_camb().__version__)).encode())
        paths = [self.folder / f"{stamp:08x}-{index}.npz" for index in range(count)]
        done = {index: call for index, path in enumerate(paths) if (call := saved_arrays(path))}
        self.reused += len(done)
        if missing := [index for index in range(count) if index not in done]:
            points = choose()
            outcomes = run_tasks(run_camb, [points[index] for index in missing], self.executor, self.workers)
            for finished, (task, outcome) in enumerate(outcomes, len(done) + 1):
                if isinstance(outcome, TaskFailure):
                    self.failures.append(f"{label}, call {missing[task]}: {outcome}")
                else:
                    save_arrays(paths[missing[task]], outcome)
                    done[missing[task]] = outcome
                self.progress(f"CAMB, {label}", finished, count)
        if not done:
            raise UntrustedError(
                f"CAMB failed at every point ({self.failures[-1]}). Check the model's values."
            )
        return TrainingSet.from_calls([done[index] for index in sorted(done)])
