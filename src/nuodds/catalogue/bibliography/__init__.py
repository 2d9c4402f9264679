"""BibTeX for every input and method, from the .bib files in this folder."""

import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path


def bibtex(keys: Iterable[str]) -> str:
    """The entries for these keys, once each. A user's own key, which has none, becomes a comment."""
    entries = _entries()
    return "\n".join(
        entries.get(key) or f"% No entry is known for {' '.join(key.replace('@', ' ').split())}.\n"
        for key in dict.fromkeys(keys)
    )


def known_keys() -> frozenset[str]:
    return frozenset(_entries())


@cache
def _entries() -> dict[str, str]:
    entries = {}
    for file in sorted(Path(__file__).parent.glob("*.bib")):
        for entry in re.split(r"^(?=@)", file.read_text(encoding="utf-8"), flags=re.MULTILINE)[1:]:
            entries[entry[entry.index("{") + 1 : entry.index(",")].strip()] = (
                entry[: entry.rindex("}") + 1] + "\n"
            )
    return entries
