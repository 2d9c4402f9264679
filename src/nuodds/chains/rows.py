"""Rows of numbers, in a file or in memory, from which only the wanted columns are converted.

Converting text to floats is nearly all the cost of reading a chain, and a limit needs three columns of a
hundred. So a file is split into fields with array operations, which checks every row, and fields are
converted on demand.
"""

import gzip
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import BufferedIOBase
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nuodds.errors import InputError
from nuodds.results import Array

_BLOCK_BYTES = 1 << 19
_LONGEST_LINE = 1 << 22
_LONGEST_NUMBER = 64
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_COMMENT = re.compile(rb"#[^\n]*")


@contextmanager
def opened(path: Path) -> Iterator[BufferedIOBase]:
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as stream:
            yield stream
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or f"it is damaged ({error}). Copy it again"
        raise InputError(f"Cannot read {path}: {cause}.") from None


def head(path: Path, size: int = 1 << 18) -> list[str]:
    """The first lines of a file that are not blank."""
    with opened(path) as stream:
        text = stream.read(size).decode("utf-8-sig", errors="replace")
    return [line.strip() for line in text.split("\n") if line.strip()]


def width_of(path: Path) -> int:
    """The number of fields in the first row of numbers, or zero if there is none."""
    return next((len(line.partition("#")[0].split()) for line in head(path) if line[0] != "#"), 0)


class ArrayRows:
    def __init__(self, label: str, values: Array, lines: Sequence[int] | Array | None = None) -> None:
        self.label = label
        self.comments: list[tuple[int, str]] = []
        self.notes: list[str] = []
        self.not_finite = np.argwhere(~np.isfinite(values))
        self._values = values
        self._lines = lines

    def scan(self, columns: Sequence[int]) -> Array:
        return self._values[:, list(columns)]

    def pick(self, columns: Sequence[int], rows: Array) -> Array:
        return self._values[np.ix_(rows, np.array(columns))]

    def place(self, row: int) -> str:
        return (
            f"{self.label}, row {row + 1}"
            if self._lines is None
            else f"{self.label}, line {self._lines[row]}"
        )


class TextRows:
    """A file of `width` numbers a row, parted by white space or `separator`, with comments after #."""

    def __init__(self, path: Path, width: int, *, separator: bytes = b"", skip_lines: int = 0) -> None:
        self.path, self.width, self.label = path, width, str(path)
        self._separator, self._skip_lines = separator, skip_lines
        self.comments: list[tuple[int, str]] = []
        """Each comment, with the number of rows above it. This and the next two are filled by `scan`."""
        self.notes: list[str] = []
        self.not_finite = np.empty((0, 2), int)
        """The row and column of every NaN and infinity, converted or not."""
        self._lines = np.empty(0, int)

    def scan(self, columns: Sequence[int]) -> Array:
        """Check the whole file, and return these columns of every row."""
        self.comments, self.notes = [], []
        values, lines, not_finite = [np.empty((0, len(columns)))], [self._lines[:0]], [self.not_finite[:0]]
        rows_above = 0
        for text, fields, numbers in self._blocks(record=True):
            values.append(self._convert(text, fields[:, list(columns)], numbers))
            lines.append(numbers)
            if b"n" in text or b"N" in text:
                letters = np.flatnonzero(np.frombuffer(text, np.uint8) | 32 == ord("n"))
                spoilt = np.unique(np.searchsorted(fields[..., 0].ravel(), letters, side="right") - 1)
                not_finite.append(np.column_stack(np.divmod(spoilt + rows_above * self.width, self.width)))
            rows_above += len(numbers)
        self._lines, self.not_finite = np.concatenate(lines), np.concatenate(not_finite)
        return np.concatenate(values)

    def pick(self, columns: Sequence[int], rows: Array) -> Array:
        """These columns of the given rows, which increase."""
        values = np.empty((len(rows), len(columns)))
        rows_above = done = 0
        for text, fields, numbers in self._blocks(record=False):
            here = rows[done : np.searchsorted(rows, rows_above + len(numbers))] - rows_above
            values[done : done + len(here)] = self._convert(
                text, fields[here][:, list(columns)], numbers[here]
            )
            rows_above, done = rows_above + len(numbers), done + len(here)
            if done == len(rows):
                return values
        raise InputError(f"{self.path} shrank while it was being read. Run the command again.")

    def place(self, row: int) -> str:
        return f"{self.path}, line {self._lines[row]}"

    def _blocks(self, *, record: bool) -> Iterator[tuple[bytes, Array, Array]]:
        """Yield text, the start and end of its fields by row and column, and the rows' line numbers."""
        lines_above, rows_above = self._skip_lines, 0
        for text in self._texts():
            cut_short = not text.endswith(b"\n")
            comments = list(_COMMENT.finditer(text)) if b"#" in text else []
            if comments:
                text = _COMMENT.sub(lambda comment: b" " * len(comment[0]), text)
            if self._separator:
                text = text.replace(self._separator, b" ")
            text = b"".join([b" ", text, b"\n" * cut_short, b" " * _LONGEST_NUMBER])
            characters = np.frombuffer(text, np.uint8)
            filled = characters > 32
            edges = np.flatnonzero(filled[1:] != filled[:-1])
            edges += 1
            line_ends = np.flatnonzero(characters == ord("\n"))
            counts = np.diff(np.searchsorted(edges, line_ends, side="right") // 2, prepend=0)
            fields = edges.reshape(-1, 2)
            if cut_short and counts[-1] and self._is_unfinished(fields, counts[-1]):
                text = text[: fields[-counts[-1], 0]] + b" " * _LONGEST_NUMBER
                fields, counts[-1] = fields[: -counts[-1]], 0
                if record:
                    line = lines_above + len(counts)
                    self.notes.append(f"Dropped the unfinished last line ({line}) of {self.path.name}.")
            used = np.flatnonzero(counts)
            for ragged in used[counts[used] != self.width][:1]:
                raise InputError(
                    f"{self.path}, line {lines_above + ragged + 1}: {counts[ragged]} values where there are "
                    f"{self.width} columns. Mend or delete that line, or correct the list of column names."
                )
            if record:
                above = rows_above + np.searchsorted(line_ends[used], [c.start() + 1 for c in comments])
                self.comments += zip(
                    above.tolist(), (c[0].decode(errors="replace") for c in comments), strict=True
                )
            yield text, fields.reshape(-1, self.width, 2), lines_above + used + 1
            lines_above, rows_above = lines_above + len(counts), rows_above + len(used)

    def _texts(self) -> Iterator[bytes]:
        with opened(self.path) as stream:
            if stream.read(3) != _BYTE_ORDER_MARK:
                stream.seek(0)
            for _ in range(self._skip_lines):
                stream.readline(_LONGEST_LINE)
            while block := stream.read(_BLOCK_BYTES):
                rest = stream.readline(_LONGEST_LINE)
                if len(rest) == _LONGEST_LINE:
                    raise InputError(f"{self.path} has a line of over 4 MB, so it is not a chain.")
                yield block + rest

    def _is_unfinished(self, fields: Array, count: int) -> bool:
        """Whether a last line with no line end lacks fields, or ends in a shorter number than any above."""
        if count != self.width:
            return count < self.width
        lengths = np.diff(fields[:: -self.width], axis=1).ravel()
        return len(lengths) > 1 and bool(lengths[0] < lengths[1:].min())

    def _convert(self, text: bytes, fields: Array, lines: Array) -> Array:
        starts, lengths = fields[..., 0], fields[..., 1] - fields[..., 0]
        if not starts.size:
            return np.empty(starts.shape)
        longest = int(lengths.max())
        if longest <= _LONGEST_NUMBER:
            letters = sliding_window_view(np.frombuffer(text, np.uint8), longest)[starts]
            letters *= np.arange(longest) < lengths[..., None]
            try:
                return np.ascontiguousarray(letters).view(f"S{longest}")[..., 0].astype(float)
            except ValueError:
                pass
        return np.array(
            [[self._number(text[a:b], line) for a, b in row] for row, line in zip(fields, lines, strict=True)]
        )

    def _number(self, field: bytes, line: int) -> float:
        try:
            return float(field)
        except ValueError:
            shown = field[:30].decode(errors="replace")
            raise InputError(
                f"{self.path}, line {line}: {shown!r} is not a number. Mend or delete that line."
            ) from None


Rows = ArrayRows | TextRows
