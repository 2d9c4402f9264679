"""Marginalising over 30 models of 40,000 samples, against GetDist's limits and densities for the same models."""

import time

import numpy as np
from measure import show

from nuodds.chains.average import marginalise
from nuodds.chains.models import SampledModel
from nuodds.results import Provenance

MODELS, SAMPLES = 30, 40_000
BASE = ("ombh2", "omch2", "theta", "tau", "logA", "ns")
EXTRA = ("nnu", "omk", "w", "wa", "nrun", "r", "Alens")


def models():
    random = np.random.default_rng(0)
    for i in range(MODELS):
        names = [*BASE, *random.choice(EXTRA, i % 3, replace=False).tolist()]
        samples = {name: random.normal(size=SAMPLES) for name in names}
        yield SampledModel(
            name=f"model {i}",
            ln_evidence=-0.3 * i,
            ln_evidence_error=0.02,
            samples=samples | {"mnu": abs(random.normal(0, 0.04 + 0.002 * i, SAMPLES))},
            weights=random.gamma(4, size=SAMPLES),
            ranges=dict.fromkeys(names, (-9, 9)) | {"mnu": (0, 5)},
        )


def run() -> list[dict]:
    import getdist

    getdist.chains.print_load_details = False
    records = list(models())
    start = time.process_time()
    marginalise(records, Provenance(command="average", options={}))
    middle = time.process_time()
    for model in records:
        samples = getdist.MCSamples(
            samples=np.column_stack(list(model.samples.values())),
            names=list(model.samples),
            weights=model.weights,
            ranges=model.ranges,
            sampler="uncorrelated",
        )
        samples.getMargeStats()
    ours, peer = middle - start, time.process_time() - middle
    return [
        {
            "feature": "average of 30 models, CPU s",
            "ours": ours,
            "peer": peer,
            "ratio": peer / ours,
            "target": 2,
        }
    ]


if __name__ == "__main__":
    show(run())
