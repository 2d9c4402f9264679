"""The command that computes a result again, from its provenance."""

import shlex
from typing import Any

from nuodds.errors import flag
from nuodds.results import Provenance

_PAIRS = ("gaussian", "mass_range", "location_range", "width_range")
_ASSIGNMENTS = ("fix", "range", "gaussian_prior", "fiducial", "prior_range", "model_prior")


def command_line(provenance: Provenance) -> str:
    """An object that was given in Python, and so has no name, stands as a placeholder in angle brackets."""
    words = ["nuodds", provenance.command]
    for key, value in provenance.options.items():
        if key == "roots":
            words += value
        elif isinstance(value, bool):
            words += [flag(key)] if value else ["--no-truncate"] * (key == "truncate")
        elif key in _PAIRS:
            words += [flag(key), *map(str, value)]
        elif value is not None:
            if isinstance(value, dict) and key in _ASSIGNMENTS:
                value = [f"{name}={_text(item)}" for name, item in value.items()]
            for item in value if isinstance(value, list) else [value]:
                words += [flag(key), _text(item)]
    return shlex.join(words)


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return f"<{value.get('source') or value.get('name') or 'an object'}>"
    return ",".join(map(str, value)) if isinstance(value, list) else str(value)
