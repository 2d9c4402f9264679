"""Likelihoods may be multiplied only if no measurement enters twice."""

import os
from collections.abc import Iterable
from itertools import combinations
from typing import Any

from nuodds.errors import InputError


def refuse_overlap(inputs: Iterable[Any]) -> None:
    """Refuse two inputs that share a name or a `data` tag. Each has `data`, and a `name` or a `source`."""
    tagged = [(_label(item, i), {tag.lower() for tag in item.data}) for i, item in enumerate(inputs, 1)]
    for (first, first_tags), (second, second_tags) in combinations(tagged, 2):
        if os.path.realpath(first) == os.path.realpath(second):
            raise InputError(f"{first} is given twice, which would count its data twice. Give it once.")
        if shared := first_tags & second_tags:
            raise InputError(
                f"{first} and {second} overlap: both use {', '.join(sorted(shared))} data. Keep one of them."
            )


def _label(item: Any, number: int) -> str:
    return getattr(item, "name", "") or getattr(item, "source", "") or f"{type(item).__name__}-{number}"
