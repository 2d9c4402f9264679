"""The forms in which any option may be given."""

from collections.abc import Iterable, Mapping
from typing import Any


def several(value: Any) -> list[Any]:
    """An option that repeats, whether it was given once or as a sequence."""
    if value is None:
        return []
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def named_values(given: Mapping[str, Any] | Iterable[str] | None) -> list[tuple[str, Any]]:
    """The items of a mapping, or of the command's `NAME=VALUE` strings. A missing value is empty."""
    if isinstance(given, Mapping):
        return list(given.items())
    parts = (text.rpartition("=") if "=" in text else (text, "", "") for text in map(str, several(given)))
    return [(name.strip(), value) for name, _, value in parts]
