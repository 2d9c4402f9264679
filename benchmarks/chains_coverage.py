"""How often the 68% error bars of ln Z and of the odds cover the truth, over 100 seeded emcee chains.

`ours` is the share covered and `peer` the nominal 0.68; the share should lie between 0.60 and 0.85.
"""

import sys
from pathlib import Path

import numpy as np
from measure import show

import nuodds

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from chains.analytic import DESI_LIKE, LN_EVIDENCE, Target, run_emcee

PRIORS = ["hs", "sjpv"]


def run(chains=100) -> list[dict]:
    truth = nuodds.odds(cosmology=DESI_LIKE, prior=PRIORS).priors
    covered = []
    for seed in range(chains):
        target = Target(5, seed)
        samples = run_emcee(target, seed, walkers=24, steps=2000)
        report = nuodds.chain(samples, sampled=target.names, prior=PRIORS).chains[0]
        hits = {"ln Z": abs(report.ln_evidence - LN_EVIDENCE) < report.ln_evidence_error}
        for name, odds in report.odds.priors.items():
            miss = abs(odds.bayes_factor - truth[name].bayes_factor)
            hits[f"the {name} odds"] = miss < odds.bayes_factor_error
        covered.append(hits)
    shares = {name: float(np.mean([hits[name] for hits in covered])) for name in covered[0]}
    return [
        {
            "feature": f"coverage of {name}",
            "ours": share,
            "peer": 0.68,
            "ratio": share / 0.68,
            "target": 0.6 / 0.68,
        }
        for name, share in shares.items()
    ]


if __name__ == "__main__":
    show(run())
