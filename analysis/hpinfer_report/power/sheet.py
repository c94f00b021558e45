"""Finds the table in a log: its separator, its headings, its times, and the rows that hold readings."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from ..errors import InputError
from ..text import plural, shortened
from .readings import split_reading, unit_in
from .times import Stamp, has_clock, is_day, split_stamp

# In order of preference: a file with decimal commas also splits at its commas.
_SEPARATORS = ("\t", ";", "|", ",", " ")
# A space, unless a time, its zone or a unit follows. So `Date Time` is one heading too.
_SPACE = re.compile(
    r"(?<=\S)(?!(?<=\d)\s+(?:k?Wh?|Watts)\b| (?:k?Wh?|Watts)\b|(?i:(?<=date)\s+time\b)|(?<=MMDD)\s+HH:)"
    r"\s+(?!\s|\d{1,2}:\d\d|[AP]M\b|UTC\b|[-+]\d\d:?\d\d\b|[\[(])"
)
_TIME_WORDS = re.compile(r"time|date|datum|zeit|stamp|epoch|heure|fecha|hora|^ts?$", re.I)
_SAMPLE_LINES, _HEADING_LINES = 300, 20

Line = tuple[int, list[str]]


@dataclass(frozen=True)
class Sheet:
    file: Path
    separator: str
    headings: list[str]
    time_columns: tuple[int, ...]
    places: list[str]  # of each row, as file:line
    stamps: list[Stamp]
    rows: list[list[str]]
    notes: list[str]
    untimed: list[tuple[str, list[str]]]  # the place and cells of each line between the rows that has no time

    def cells(self, column: int) -> list[str]:
        return [row[column] for row in self.rows]


def _cleaned(cell: str) -> str:
    """Without padding, and without what a spreadsheet adds to keep a cell as text."""
    cell = " ".join(cell.replace("\u2212", "-").replace("\u200b", "").replace("\ufeff", "").split())
    if match := re.fullmatch(r"""=?"(.*)"|'(.*)'|'(.*)""", cell):
        return match[match.lastindex or 0].strip()
    return cell


def _lines(text: list[str], separator: str) -> Iterator[Line]:
    if separator == " ":
        numbered = ((number, _SPACE.split(line.strip())) for number, line in enumerate(text, 1))
    else:
        reader = csv.reader(text, delimiter=separator, skipinitialspace=True)
        numbered = ((reader.line_num, cells) for cells in reader)
    for number, raw in numbered:
        cells = list(map(_cleaned, raw))
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield number, cells


def _time_columns(cells: list[str], headings: list[str]) -> tuple[int, ...]:
    """Where a row has its time, if it also has a number: one cell, or a day and a clock."""
    named = {index for index, heading in enumerate(headings) if _TIME_WORDS.search(heading)}
    order = sorted(range(len(cells)), key=lambda index: (not has_clock(cells[index]), index not in named))
    whole = [(index,) for index in order if split_stamp(cells[index], index in named)]
    # Five digits are a spreadsheet's day only under a heading that says so.
    days = [at for at in order if is_day(cells[at]) and (at in named or len(cells[at]) > 5)]
    clocks = [at for at in order if has_clock(cells[at])]
    halves = [(day, clock) for day in days for clock in clocks if split_stamp(f"{cells[day]} {cells[clock]}")]
    columns = next(iter(halves + whole), ())
    numbers = any(split_reading(cell) for index, cell in enumerate(cells) if index not in columns)
    return columns if numbers else ()


def _headings(above: list[Line], width: int) -> list[str]:
    """The nearest line that could name the columns, joined with a line of units under it."""
    named = [cells for _, cells in above if sum(map(bool, cells)) > 1 or unit_in(cells[-1])]
    wide = [
        cells for cells in named if len(cells) >= width and any(re.search(r"[^\W\d]", own) for own in cells)
    ]
    wide = [cells for cells in wide if not any(split_stamp(cell) for cell in cells)]
    if not wide:
        return []
    last = wide[-1]
    of_units = any(unit_in(cell) and len(cell.strip("[]()")) <= 5 for cell in last)
    if of_units and len(wide) > 1 and len(wide[-2]) == len(last) and not _TIME_WORDS.search(" ".join(last)):
        last = [f"{name} {unit}".strip() for name, unit in zip(wide[-2], last, strict=True)]
    return [last[0].lstrip("#% "), *last[1:]]


def _layout(sample: list[Line]) -> tuple[int, list[str], tuple[int, ...]] | None:
    """The first line of readings, the headings, and the time's columns. The next lines must look the same."""
    for start, (number, cells) in enumerate(sample):
        if len(cells) == 1:
            continue
        headings = _headings(sample[max(0, start - _HEADING_LINES) : start], len(cells))
        if columns := _time_columns(cells, headings):
            following = sample[start + 1 : start + 6]
            alike = sum(_time_columns(later, headings) == columns for _, later in following)
            titled = following and not _time_columns(following[0][1], headings) and not headings
            if (alike or not following) and not titled:
                return number, headings, columns
    return None


def _read_text(file: Path, encoding: str) -> list[str]:
    try:
        with file.open(encoding=encoding, errors="backslashreplace") as stream:
            text = stream.readlines()
    except OSError as error:
        raise InputError(f"{file}: cannot read it: {error.strerror}") from None
    except (LookupError, UnicodeError) as error:
        raise InputError(f"{file}: cannot read it as {encoding}: {error}") from None
    if any("\0" in line for line in text):
        advice = "save it as CSV in UTF-8, or give --power-encoding, such as utf-16"
        raise InputError(f"{file}: this is not text in {encoding.removesuffix('-sig')}; {advice}")
    return text


def _sheet(file: Path, text: list[str], separator: str) -> Sheet | None:
    layout = _layout(list(islice(_lines(text, separator), _SAMPLE_LINES)))
    if layout is None:
        return None
    first, headings, columns = layout
    lines = [line for line in _lines(text, separator) if line[0] >= first]
    width = len(headings) or max(len(cells) for _, cells in lines[:_SAMPLE_LINES] if _time_columns(cells, []))
    widest = max((len(cells) for _, cells in lines if cells != headings and cells[0][:1] != "#"), default=0)
    if separator == " " and len(columns) + 1 < widest < width:
        advice = "so it is not clear which is whose; part them with commas"
        raise InputError(f"{file}:{first}: there are {widest} cells under {width} headings, {advice}")
    names = [(headings[at] if headings else "") or f"column {at + 1}" for at in range(width)]
    sheet = Sheet(file, separator, names, columns, [], [], [], [], [])
    skipped, untimed = [], []
    for number, cells in lines:
        row = cells + [""] * (width - len(cells))
        when = " ".join(row[column] for column in columns)
        stamp = None if cells[0].startswith("#") else split_stamp(when, spreadsheet_days=True)
        if stamp is None:
            if when[:1].isdigit() and len(cells) > len(columns):
                raise InputError(f"{file}:{number}: '{shortened(when, 40)}' is no date and time")
            if cells != headings and not cells[0].startswith("#"):
                skipped.append(number)
                # Between spaces, an empty cell is no cell.
                untimed.append(
                    (f"{file}:{number}", [""] * (width - len(cells)) + cells if separator == " " else row)
                )
        elif len(cells) > width:
            advice = "if a number has a comma, put it in quotes or part the cells with semicolons"
            raise InputError(f"{file}:{number}: there are {len(cells)} cells for {width} columns; {advice}")
        else:
            sheet.places.append(f"{file}:{number}")
            sheet.stamps.append(stamp)
            sheet.rows.append(row)
            sheet.untimed.extend(untimed)
            untimed.clear()
    if skipped:
        sheet.notes.append(f"Skipped {plural(len(skipped), 'line')} without a time, from line {skipped[0]}.")
    return sheet if sheet.rows else None


def read_sheet(file: Path, encoding: str) -> Sheet:
    text = _read_text(file, encoding)
    try:
        for separator in _SEPARATORS:
            if sheet := _sheet(file, text, separator):
                return sheet
    except csv.Error as error:
        raise InputError(f"{file}: this is not CSV: {error}") from None
    raise InputError(
        f"{file}: found no lines with a date, a time and a reading, as in 2026-01-31T12:00:00Z,450"
    )
