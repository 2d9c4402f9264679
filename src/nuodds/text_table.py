"""The one reader of users' small tables of numbers, however a spreadsheet or an editor saved them."""

import csv
import re
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nuodds.errors import InputError
from nuodds.files import PathLike, read_text

_MAX_MEGABYTES = 20
_COMMENT = "#%"
_UNIT = re.compile(r"\s+(?=[\[(])")
_NUMBER = re.compile(r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|inf(?:inity)?|nan)", re.IGNORECASE)
_STARTS_A_NUMBER = re.compile(r"""["']?\s*[-+]?(?:\d+[.,]?\d*|\.\d+)(?:[eE][-+]?\d+)?["']?(?:[\s,;|]|$)""")


class TextTable(NamedTuple):
    names: tuple[str, ...] | None
    """Lower-cased column names, or None where the file has no header."""
    values: NDArray[Any]
    """Rows by columns. NaN is refused; infinities are for the caller to judge."""
    lines: NDArray[Any]
    """Each row's line number in the file, from 1."""


def read_table(path: PathLike) -> TextTable:
    """Read numbers separated by commas, semicolons, tabs, bars or spaces, below any title and header."""
    return parse_table(read_text(path, max_megabytes=_MAX_MEGABYTES), path)


def parse_table(text: str, path: PathLike, first_line: int = 1) -> TextTable:
    """As `read_table`, for text that begins at `first_line` of the file."""
    numbered = enumerate(text.replace("\u2212", "-").replace("\xa0", " ").splitlines(), first_line)
    lines = [(n, line) for n, line in numbered if line.strip(" \t,;|\"'")]
    start = next((i for i, (_, line) in enumerate(lines) if _is_row(line)), None)
    if start is None:
        raise InputError(f"{path} has no row of numbers. Give one row a line, such as '0.06, 0.25'.")
    rows = [(n, line.partition("#")[0]) for n, line in lines[start:] if line.lstrip()[0] not in _COMMENT]
    separator = _separator([line for _, line in rows])
    cells = [_cells(line, separator) for _, line in rows]

    values = []
    for (n, _), row in zip(rows, cells, strict=True):
        values.append([_number(cell, separator, f"{path}, line {n}") for cell in row])
        if len(row) != len(cells[0]):
            raise InputError(
                f"{path}, line {n}: {len(row)} columns, but line {rows[0][0]} has {len(cells[0])}. "
                "Give every row the same columns."
            )
    names = _header(path, lines[:start], separator, len(cells[0]))
    return TextTable(names, np.array(values), np.array([n for n, _ in rows]))


def _is_row(line: str) -> bool:
    """Whether a line is mostly numbers; a title may well begin with a year."""
    line = line.partition("#")[0].strip(" \t,;|")
    words = re.findall(r"""[^\s,;|"']+""", line)
    numbers = sum(bool(_NUMBER.fullmatch(word)) for word in words)
    return bool(_STARTS_A_NUMBER.match(line)) and numbers == len(words)


def _separator(rows: list[str]) -> str | None:
    """The first of these that parts a row's numbers, or None for spaces."""
    for mark in ";|\t":
        if any(mark in row.strip() for row in rows) and len(_cells(rows[0], mark)) > 1:
            return None if mark == "\t" and " " in rows[0].strip() and "," not in rows[0] else mark
    commas = _cells(rows[0], ",")
    return "," if "," in rows[0] and not any(" " in cell for cell in commas) else None


def _cells(line: str, separator: str | None) -> list[str]:
    if separator is None:
        line, separator = _UNIT.sub("", " ".join(line.split())), " "
    split = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    cells = [cell.strip().strip("'") for cell in split]
    filled = [i for i, cell in enumerate(cells) if cell]
    return cells[filled[0] : filled[-1] + 1] if filled else []


def _number(cell: str, separator: str | None, place: str) -> float:
    text = cell.replace(",", ".")
    if not _NUMBER.fullmatch(text) or "nan" in text.lower():
        what = f"{cell!r} is not a number" if cell else "a cell is empty"
        raise InputError(f"{place}: {what}. Correct the row, or start it with # to skip it.")
    return float(text)


def _header(
    path: PathLike, above: list[tuple[int, str]], separator: str | None, width: int
) -> tuple[str, ...] | None:
    """The nearest line above the numbers that has a name for each column; plain lines before comments."""
    for n, line in above:
        if _STARTS_A_NUMBER.match(line.strip()) and len(_cells(line, separator)) == width > 1:
            raise InputError(f"{path}, line {n}: {line.strip()!r} is not a row of numbers. Correct the row.")
    for _, line in sorted(reversed(above), key=lambda item: item[1].lstrip()[0] in _COMMENT):
        for mark in (separator, ",", None):
            names = _cells(line.strip().lstrip(_COMMENT), mark)
            if len(names) == width and not any(_NUMBER.fullmatch(name) for name in names):
                return tuple(name.lower() for name in names)
    return None
