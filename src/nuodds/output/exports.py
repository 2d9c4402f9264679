"""A result as LaTeX tables, as CSV, and as the BibTeX of what it used."""

import csv
import io
import math
import re
import textwrap
from typing import Any

from nuodds.catalogue.bibliography import bibtex
from nuodds.output import latex
from nuodds.results import Result
from nuodds.tables import NUMBER, Cell

_FORMULA = re.compile(rf"(?!{NUMBER}\Z)(\s*[=+\-@]|[\t\r])")
_SUMMARY_COLUMNS = {"mean": "mean", "sd": "sd", "2.5%": "lower", "97.5%": "upper", "95% below": "upper_limit"}


def to_latex(result: Result) -> str:
    r"""The result's tables as floats to `\input` into a document that loads booktabs."""
    about = [
        rf"nuodds {result.provenance.versions.get('nuodds', '')}. Needs \usepackage{{booktabs}}.",
        latex.text(result.headline()),
    ]
    comments = "\n".join(
        f"% {line}" for text in about for line in textwrap.wrap(text.replace("\n", " "), 108)
    )
    return "\n\n".join([comments, *map(latex.table, result.tables())]) + "\n"


def to_csv(result: Result) -> str:
    """All the result's tables under one header, in full precision. The column `table` tells them apart."""
    exact = _unrounded(result)
    records: list[dict[str, Cell]] = []
    notes: dict[int, str] = {}
    for table in result.tables():
        columns = [column or "quantity" for column in table.columns]
        # A repeated heading, such as "error", is told apart by the one before it.
        columns = [
            f"{columns[i - 1]} {c}" if c in ("table", *columns[:i]) else c for i, c in enumerate(columns)
        ]
        if table.rows:
            notes[len(records)] = " ".join(table.notes)
        for row in table.rows:
            record = dict(zip(columns, row, strict=True))
            for column, cell in record.items():
                if isinstance(cell, str):
                    record[column] = exact.get((table.title, row[0], column), cell)
            records.append({"table": table.title, **record})
    header = list(dict.fromkeys(column for record in records for column in record))
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_defused, [*header, "table notes"]))
    for number, record in enumerate(records):
        writer.writerow(map(_defused, [*map(record.get, header), notes.get(number)]))
    return text.getvalue()


def to_bibtex(result: Result) -> str:
    """BibTeX for exactly the inputs and methods that the result used."""
    return bibtex(result.provenance.references)


def _defused(cell: Cell) -> Cell:
    """Text that a spreadsheet would run as a formula gets an apostrophe."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def _unrounded(result: Any) -> dict[tuple[str, Cell, str], Cell]:
    """By table, row and column: the numbers behind the cells that a result words for itself."""
    exact: dict[tuple[str, Cell, str], Cell] = {}
    for name, summary in getattr(result, "parameters", {}).items():
        exact |= {
            ("Parameters", name, title): getattr(summary, key) for title, key in _SUMMARY_COLUMNS.items()
        }
    rows = [
        ("Odds, normal : inverted", name, odds)
        for name, odds in getattr(getattr(result, "odds", result), "priors", {}).items()
    ]
    if ordering := getattr(result, "ordering", None):
        rows.append(("The ordering as a parameter of the fit", ordering.prior, ordering))
    for title, name, odds in rows:
        exact[title, name, "P(normal)"] = odds.probability_normal
        exact[title, name, "error"] = math.sinh(min(odds.ln_bayes_factor_error, 700))
    return exact
