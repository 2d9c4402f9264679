"""Cosmological fits: background, emulator, data sets, sampler and forecasts."""
