"""Tables of figures."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from .records import Value
from .text import number, printable

Row = dict[str, Value]


@dataclass(frozen=True)
class Column:
    key: str
    heading: str = ""  # without one, the column is only in CSV and JSON
    unit: str = ""
    style: Literal["figure", "change", "remark"] = "figure"  # a remark is long, and goes under its row

    def format(self, value: Value) -> str:
        if value is None or value == "":
            return "-"
        if isinstance(value, bool):
            return "yes" if value else "no"
        if isinstance(value, str):
            return printable(value)
        if isinstance(value, int):
            return f"{value:,}"
        if self.style == "change":
            return f"{value:+,.1f}"
        return f"{value:,.1f}" if self.unit.endswith("%") else number(value)


@dataclass
class Table:
    """`rows` are dicts with the columns' keys, ready for `pandas.DataFrame`. `None` is not measured."""

    title: str
    columns: Sequence[Column]
    rows: list[Row]
    notes: list[str] = field(default_factory=list)
    summary: str = ""  # what the rows come to, shown above them

    def __post_init__(self) -> None:
        self.rows = [{column.key: row.get(column.key) for column in self.columns} for row in self.rows]

    def column(self, key: str) -> list[Value]:
        return [row[key] for row in self.rows]

    @property
    def shown(self) -> list[Column]:
        """The columns for people, without those that are empty."""
        headed = [column for column in self.columns if column.heading]
        return [own for own in headed if any(row[own.key] not in (None, "") for row in self.rows)]

    @property
    def numeric_keys(self) -> set[str]:
        return {key for row in self.rows for key, value in row.items() if type(value) in (int, float)}

    def first(self, most: int, rest: str) -> "Table":
        """At most `most` rows, with a note on where the `rest` are."""
        if len(self.rows) <= most:
            return self
        note = f"These are the first {most} of {len(self.rows):,} rows; {rest}."
        return Table(self.title, self.columns, self.rows[:most], [*self.notes, note], self.summary)
