"""Where to call CAMB before there is an emulator that can say where posteriors lie."""

import numpy as np

from nuodds.cosmology.background import solve_background
from nuodds.cosmology.parameters import MAX_STERILE_THERMAL_MASS, STANDARD_NEFF, Point, default_point


def first_point(seed: int, index: int) -> Point:
    """A draw from a cloud some three times as wide as Planck's posteriors, with a few extensions switched on."""
    rng = np.random.default_rng([seed, index])
    while True:
        point = _draw(rng)
        if point["w"] + point["wa"] < -0.3 and 0.36 < solve_background(point, 1).h[0] < 1.05:
            return point


def _draw(rng: np.random.Generator) -> Point:
    def spread(width: float) -> float:
        return width * float(np.clip(rng.normal(), -3, 3))

    def sometimes(chance: float) -> bool:
        return rng.random() < chance

    point = default_point()
    point["mnu"] = float(rng.choice([0.3, 0.9, 2.0], p=[0.55, 0.3, 0.15])) * rng.random() ** 1.2
    point["tau"] = rng.uniform(0.015, 0.16) if sometimes(0.45) else max(0.06 + spread(0.016), 0.015)
    point["ombh2"] += spread(0.0005) - 0.0003 * point["mnu"]
    point["omch2"] += spread(0.004)
    point["theta_MC_100"] += spread(0.001)
    point["ns"] += spread(0.014) - 0.01 * point["mnu"]
    point["logA"] = 2.935 + 2 * point["tau"] + spread(0.025)

    extra_species = 0.0
    if sometimes(0.14):
        extra_species = 1.0 * rng.random() ** 2.5 + 1e-3
        cap = min(MAX_STERILE_THERMAL_MASS * extra_species**0.75, 1.5)
        point["meffsterile"] = cap * rng.random() ** 1.5
        point["omch2"] -= point["meffsterile"] / 94 * min(point["meffsterile"] / extra_species / 8, 1)
    elif sometimes(0.3):
        extra_species = spread(0.5)
    # These follow N_eff along the degeneracy that keeps equality and the damping scale in place.
    point["nnu"] = STANDARD_NEFF + extra_species
    for name, slope in (
        ("omch2", 0.015),
        ("ombh2", 7e-4),
        ("ns", 0.03),
        ("theta_MC_100", -0.002),
        ("logA", 0.04),
    ):
        point[name] += slope * extra_species

    if sometimes(0.15):
        helium = spread(0.03)
        point["yhe"] = 0.246 + helium
        point["theta_MC_100"] += 0.035 * helium
        point["ns"] += 0.35 * helium
    if sometimes(0.2):
        point["omk"] = spread(0.008) if sometimes(0.6) else rng.uniform(-0.16, 0.02)
    if sometimes(0.22):
        point["wa"] = rng.uniform(-3, 1)
        point["w"] = -0.95 - 0.29 * point["wa"] + spread(0.17)
    elif sometimes(0.17):
        point["w"] = -1 + spread(0.13) if sometimes(0.5) else rng.uniform(-2.6, -0.5)
    if sometimes(0.15):
        point["nrun"] = spread(0.02)
    if sometimes(0.15):
        point["r"] = 0.6 * rng.random() ** 1.5
    if sometimes(0.2):
        point["Alens"] = 1.15 + spread(0.18)
    return {name: float(value) for name, value in point.items()}
