"""From L(Σ) to the ordering odds, the masses and the reach of double-beta searches."""
