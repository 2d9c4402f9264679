"""Stored results."""

from collections.abc import Iterator
from importlib import import_module

import msgspec

from nuodds.errors import InputError
from nuodds.files import PathLike, read_text
from nuodds.results import FORMAT_VERSION, Result


class _Header(msgspec.Struct):
    kind: str
    format_version: int


def load(path: PathLike) -> Result:
    """The result that `--json` or `to_json()` wrote to this file, equal to the one that was stored."""
    text = read_text(path, max_megabytes=500)
    try:
        header = msgspec.json.decode(text, type=_Header)
        if header.format_version > FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {header.format_version}, and this nuodds reads up to "
                f"{FORMAT_VERSION}. Upgrade nuodds to read it."
            )
        if (result_type := _type_of(header.kind)) is None:
            raise InputError(f"{path} holds a result of the unknown kind {header.kind!r}. Upgrade nuodds.")
        return msgspec.json.decode(text, type=result_type)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(
            f"{path} is not a whole result: {error}. Give the --json output of a command."
        ) from None


def _type_of(kind: str) -> type[Result] | None:
    # A kind is a command's name, and importing that command's function defines its result.
    package = import_module("nuodds")
    for name in package.__all__:
        if f"{name}_".startswith(f"{kind.replace('-', '_')}_"):
            getattr(package, name)
            return next(
                (found for found in _descendants(Result) if found.__struct_config__.tag == kind), None
            )
    return None


def _descendants(base: type[Result]) -> Iterator[type[Result]]:
    for child in base.__subclasses__():
        yield child
        yield from _descendants(child)
