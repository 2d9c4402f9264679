"""The published analyses, recomputed through the public API."""
