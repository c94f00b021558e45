"""Tables as text, CSV, JSON, Markdown and HTML. In each of them, a user's text stays text."""

import csv
import io
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TextIO

from .errors import InputError
from .records import Value
from .report import Report
from .tables import Column, Row, Table
from .text import printable


def _finite(value: Value) -> Value:
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _csv_cell(value: Value) -> Value:
    if not isinstance(value, str):
        return _finite(value)
    text = printable(value)
    # A spreadsheet runs what starts like a formula, unless an apostrophe comes first.
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text


def write_csv(stream: TextIO, keys: Sequence[str], rows: Iterable[Row]) -> None:
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(map(_csv_cell, keys))
    writer.writerows([_csv_cell(row.get(key)) for key in keys] for row in rows)


def _csv(report: Report) -> str:
    keys = dict.fromkeys(["table", *(column.key for table in report.tables for column in table.columns)])
    rows: Iterator[Row] = ({"table": table.title, **row} for table in report.tables for row in table.rows)
    write_csv(stream := io.StringIO(), list(keys), rows)
    return stream.getvalue()


def _json(report: Report) -> str:
    def described(table: Table) -> dict[str, object]:
        rows = [{key: _finite(value) for key, value in row.items()} for row in table.rows]
        summary = {"summary": table.summary} if table.summary else {}
        return {"title": table.title, **summary, "rows": rows, "notes": table.notes}

    tables = list(map(described, report.tables))
    refused = [{"file": str(error.file), "reason": error.reason} for error in report.refused]
    return json.dumps({"tables": tables, "notes": report.notes, "refused": refused}, indent=1) + "\n"


def _escaped(text: str) -> str:
    """Besides markup, this breaks up what would turn into a link, a mention or a list by itself."""
    marks = r"[\\`*_\[\]<>|&~#$@!]|:(?=\S)|(?<=www)\.|^[-+=](?=.)"
    return re.sub(marks, r"\\\g<0>", printable(text), flags=re.IGNORECASE)


def _markdown_cell(column: Column, value: Value) -> str:
    return _escaped(value) if isinstance(value, str) and value else column.format(value)


def _markdown(report: Report) -> str:
    blocks = []
    for table in report.tables:
        columns, numeric = table.shown, table.numeric_keys
        lines = [
            [_escaped(f"{own.heading} ({own.unit})" if own.unit else own.heading) for own in columns],
            ["---:" if own.key in numeric else "---" for own in columns],
            *([_markdown_cell(own, row[own.key]) for own in columns] for row in table.rows),
        ]
        blocks.append(f"## {_escaped(table.title)}")
        if table.summary:
            blocks.append(_escaped(table.summary))
        if table.rows:
            blocks.append("\n".join(f"| {' | '.join(cells)} |" for cells in lines))
        blocks += map(_escaped, table.notes)
    blocks += map(_escaped, [*report.notes, *(f"Left out: {error}" for error in report.refused)])
    return "\n\n".join(blocks) + "\n"


def _html(report: Report) -> str:
    from .templating import fill  # Jinja2 takes a while to load

    return fill("tables.html", report=report, title=report.tables[0].title if report.tables else "hpinfer")


FORMATS: dict[str, Callable[[Report], str]] = {
    "text": str,
    "csv": _csv,
    "json": _json,
    "markdown": _markdown,
    "html": _html,
}


def render(report: Report | Table, form: str = "text") -> str:
    """A report or a table as `text`, `csv`, `json`, `markdown` or `html`."""
    if form not in FORMATS:
        raise InputError(f"unknown format '{form}' (choices: {', '.join(FORMATS)})")
    return FORMATS[form](report if isinstance(report, Report) else Report([report]))
