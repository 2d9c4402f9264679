"""The errors that users are meant to see. Each message names the cause and the remedy."""

from collections.abc import Iterable
from difflib import get_close_matches


class NuoddsError(Exception):
    """Base of every deliberate error; the command prints its message and exits with 2."""


class InputError(NuoddsError, ValueError):
    """An option, a name or a file cannot be used as given."""


class UntrustedError(NuoddsError):
    """The inputs are valid, but no number from them could be trusted."""


def flag(option: str) -> str:
    """An option of the API as the command spells it, which is how messages name it."""
    return f"--{option.replace('_', '-')}"


def unknown_name(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a misspelt name, with the nearest known one."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    nearest = get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.5)
    if nearest:
        return InputError(f"Unknown {kind} {name!r}. Did you mean {by_lower_case[nearest[0]]!r}?")
    return InputError(f"Unknown {kind} {name!r}. Choose from {', '.join(by_lower_case.values())}.")
