"""Users' chains: readers, L(Σ) from samples, evidence and model averaging."""
