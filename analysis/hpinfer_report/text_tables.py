"""Tables as text for a terminal."""

import textwrap
import unicodedata
from collections.abc import Iterator

from .tables import Table
from .text import printable

_LINE = 118


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def _wrapped(text: str, first: str = "", later: str = "") -> list[str]:
    return textwrap.wrap(
        printable(text), _LINE, initial_indent=first, subsequent_indent=later, break_on_hyphens=False
    )


def _text_table(table: Table) -> Iterator[str]:
    columns = [column for column in table.shown if column.style != "remark"]
    remarks = [column for column in table.shown if column.style == "remark"]
    head = [[printable(column.heading) for column in columns]]
    if any(column.unit for column in columns):
        head.append([printable(column.unit) for column in columns])
    body = [[column.format(row[column.key]) for column in columns] for row in table.rows]
    widths = [max(map(_width, cells)) for cells in zip(*head, *body, strict=True)]
    numeric = table.numeric_keys
    right = [column.key in numeric for column in columns]

    def line(cells: list[str]) -> str:
        pads = (" " * (width - _width(cell)) for width, cell in zip(widths, cells, strict=True))
        padded = (
            pad + cell if end else cell + pad for pad, cell, end in zip(pads, cells, right, strict=True)
        )
        return "  ".join(padded).rstrip()

    yield printable(table.title)
    if table.summary:
        yield from ["", *_wrapped(table.summary), ""]
    if table.rows:
        yield from map(line, head)
        yield "-" * (sum(widths) + 2 * len(widths) - 2)
    for row, cells in zip(table.rows, body, strict=True):
        yield line(cells)
        for column in remarks:
            yield from _wrapped(str(row[column.key] or ""), " " * 7, " " * 7)
    for note in table.notes:
        yield from _wrapped(note, "* ", "  ")


def as_text(tables: list[Table], notes: list[str]) -> str:
    blocks = ["\n".join(_text_table(table)) for table in tables]
    if notes:
        blocks.append("\n".join(line for note in notes for line in _wrapped(note)))
    return "\n\n".join(blocks) + "\n"
