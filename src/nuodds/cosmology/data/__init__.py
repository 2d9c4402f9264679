"""Cosmological data sets: their raw likelihoods, and the reductions that ship with the emulator."""
