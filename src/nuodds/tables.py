"""The one table type that every result describes itself with, and its text and HTML forms."""

import html
import re
import textwrap
from dataclasses import dataclass

Cell = str | int | float | None
"""Strings are plain Unicode text, never markup. Floats show `Table.digits` significant digits."""

NUMBER = r"[-+]?\d+(?:\.\d*)?(?:e[-+]?\d+)?"

_TEXT_WIDTH = 110
# A notebook would otherwise set whatever stands between two dollar signs as mathematics.
_NO_MATH = "tex2jax_ignore mathjax_ignore"
_FIGURE = re.compile(rf"[<>]? ?{NUMBER}(?:%| ± {NUMBER})?|–|")


@dataclass(frozen=True)
class Table:
    title: str
    columns: tuple[str, ...]
    rows: tuple[tuple[Cell, ...], ...]
    notes: tuple[str, ...] = ()
    digits: int = 3

    def formatted_rows(self) -> list[list[str]]:
        return [[format_cell(cell, self.digits) for cell in row] for row in self.rows]

    def numeric_columns(self) -> list[bool]:
        """Whether each column holds only numbers, counting those that come as text, such as '< 0.01%'."""
        return [
            all(not isinstance(row[i], str) or _FIGURE.fullmatch(row[i]) for row in self.rows)
            for i in range(len(self.columns))
        ]

    def to_text(self) -> str:
        rows = [list(self.columns), *self.formatted_rows()]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        rows.insert(1, ["─" * width for width in widths])
        aligners = [str.rjust if numeric else str.ljust for numeric in self.numeric_columns()]
        lines = [
            "  ".join(align(*cell) for align, *cell in zip(aligners, row, widths, strict=True)).rstrip()
            for row in rows
        ]
        return "\n".join([self.title, *lines, *map(wrap, self.notes)])

    def to_html(self) -> str:
        sides = ["right" if numeric else "left" for numeric in self.numeric_columns()]

        def line(tag: str, cells: list[str]) -> str:
            inner = "".join(
                f'<{tag} style="text-align:{side}{";white-space:nowrap" * (len(cell) < 30)}">'
                f"{html.escape(cell)}</{tag}>"
                for side, cell in zip(sides, cells, strict=True)
            )
            return f"<tr>{inner}</tr>"

        body = "".join(line("td", row) for row in self.formatted_rows())
        notes = "".join(f"<p><small>{html.escape(note)}</small></p>" for note in self.notes)
        return (
            f'<div class="{_NO_MATH}"><div style="overflow-x:auto" tabindex="0"><table style="table-layout:auto">'
            f'<caption style="caption-side:top;text-align:left">{html.escape(self.title)}</caption>'
            f"<thead>{line('th', list(self.columns))}</thead><tbody>{body}</tbody></table></div>{notes}</div>"
        )


def format_cell(cell: Cell, digits: int = 3) -> str:
    if cell is None:
        return "–"
    if not isinstance(cell, float):
        return str(cell)
    if 10 ** (digits - 1) - 0.5 <= abs(cell) < 1e6:
        return f"{cell:.0f}"
    return f"{cell:#.{digits}g}" if cell else "0"


def wrap(paragraph: str) -> str:
    return textwrap.fill(paragraph, _TEXT_WIDTH, break_on_hyphens=False, break_long_words=False)


def paragraph_html(text: str) -> str:
    return f'<p class="{_NO_MATH}">{html.escape(text)}</p>'
