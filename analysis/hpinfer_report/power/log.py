"""A power log, as one series of readings for each meter."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..errors import AmbiguityError, InputError
from ..records import Array
from ..text import plural, shortened, some
from .columns import TOTAL, label_columns, matching, meter_columns, reading_columns, unit_column
from .format import LogFormat
from .invariants import MOST_REPEATS, repeated_times, sorts_into_meters
from .readings import UNITS, Unit, decimal_mark, split_reading, to_number, unit_in
from .sheet import Sheet, read_sheet
from .times import Calendar, zone_in_heading, zone_named

_GAP_INTERVALS = 3


@dataclass(frozen=True)
class Meter:
    name: str
    counter: bool
    times_s: Array  # rising, since 1970
    values: Array  # watts, or a counter's joules
    max_gap_s: float
    repeats_s: Array  # the times that had more than one reading
    vouched: bool  # the user has said that no column names meters, so any pace is one meter's


@dataclass(frozen=True)
class PowerLog:
    file: Path
    meters: tuple[Meter, ...]
    notes: tuple[str, ...]  # how it was read


@dataclass(frozen=True)
class _Cell:
    row: int
    digits: str
    unit: Unit


def _cells(sheet: Sheet, column: int, rows: list[int], stated: Unit | None) -> Iterator[_Cell]:
    units, heading = unit_column(sheet), sheet.headings[column]
    for row in rows:
        cell, place = sheet.rows[row][column], sheet.places[row]
        if not (reading := split_reading(cell)):
            if re.search(r"\d", cell) and not cell.startswith("#"):  # as a spreadsheet's errors do
                raise InputError(f"{place}: '{shortened(cell, 40)}' in the column '{heading}' is no number")
            continue
        own = reading[1] or ("" if units is None else sheet.rows[row][units])
        if own and not unit_in(own):
            continue  # a fan or a temperature among the sensors
        if not (unit := unit_in(own) or stated or unit_in(heading)):
            raise AmbiguityError(
                f"{place}: {cell} in the column '{heading}' has no unit", "unit", ", ".join(UNITS)
            )
        yield _Cell(row, reading[0], unit)


def _rows_by_meter(sheet: Sheet, columns: list[int], patterns: str) -> dict[str, list[int]]:
    groups = defaultdict(list)
    spellings: dict[str, str] = {}
    for index, row in enumerate(sheet.rows):
        name = " ".join(row[column] for column in columns)
        if columns and not name.strip():
            raise InputError(
                f"{sheet.places[index]}: the column '{sheet.headings[columns[0]]}' names no meter"
            )
        groups[spellings.setdefault(name.lower(), name)].append(index)
    if not patterns:
        totals = [name for name in groups if TOTAL.search(name)]
        if 1 < len(totals) < len(groups):
            problem = f"{sheet.file}: some meters are totals, and would be counted twice: {some(totals, 4)}"
            raise AmbiguityError(problem, "meter", "those to add up, such as *total*")
        return {name: groups[name] for name in totals or groups}
    if wanted := matching(patterns, list(groups)):
        return {name: groups[name] for name in wanted}
    raise InputError(
        f"{sheet.file}: no meter fits '{patterns}' (there are: {some(list(groups), 12) or 'none'})"
    )


def _value(sheet: Sheet, cell: _Cell, mark: str) -> float:
    if (value := to_number(cell.digits, mark)) is None:
        raise InputError(
            f"{sheet.places[cell.row]}: {cell.digits} is no number with '{mark}' as its decimal mark"
        )
    return value * cell.unit.factor


def _meter(
    name: str,
    sheet: Sheet,
    cells: list[_Cell],
    calendar: Calendar,
    mark: str,
    labels: list[int],
    form: LogFormat,
) -> Meter:
    if len({cell.unit.counter for cell in cells}) > 1:
        raise InputError(f"{sheet.file}: '{name}' has both power and energy; see --power-meter-column")
    times = np.array(calendar.seconds([(sheet.stamps[cell.row], sheet.places[cell.row]) for cell in cells]))
    values = np.array([_value(sheet, cell, mark) for cell in cells])
    vouched = form.meter_column.lower() == "none"
    for column in () if vouched else labels:
        if sorts_into_meters(times, [sheet.rows[cell.row][column] for cell in cells]):
            heading = sheet.headings[column]
            problem = f"{sheet.file}: the column '{heading}' sorts the rows of '{name}' into several meters"
            named = [sheet.headings[own] for own in meter_columns(sheet, [], form.meter_column)]
            raise AmbiguityError(
                problem, "meter_column", f"'{','.join([*named, heading])}' to add them up, or none"
            )
    # Meters mark a failed reading with a negative number.
    kept = np.flatnonzero(values >= 0)
    times_s, slots = np.unique(times[kept], return_inverse=True)
    repeats = repeated_times(times[kept], values[kept], count_equal=not vouched)
    repeats_s = np.unique(times[kept][repeats])
    if repeats_s.size > MOST_REPEATS * times_s.size:
        place = sheet.places[cells[kept[repeats[0]]].row]
        differ = repeated_times(times[kept], values[kept], count_equal=False).size > 0
        advice = (
            "if they are of several meters, give --power-meter-column with a column that names them; "
            + ("a spreadsheet may have cut the seconds" if differ else "if of one, give it as none")
        )
        raise InputError(
            f"{place}: '{name}' has {'different' if differ else 'several'} readings for one time; {advice}"
        )
    means = np.bincount(slots, values[kept]) / np.bincount(slots)
    interval_s = float(np.median(np.diff(times_s))) if times_s.size > 1 else 0.0
    gap_s = form.max_gap_s or _GAP_INTERVALS * interval_s
    return Meter(name, cells[0].unit.counter, times_s, means, gap_s, repeats_s, vouched)


def _require_times(sheet: Sheet, columns: list[int]) -> None:
    """A reading without a time may be a further meter's, as under merged cells."""
    untimed = [place for place, row in sheet.untimed if any(split_reading(row[column]) for column in columns)]
    if len(untimed) > 1:
        raise InputError(f"{untimed[0]}: this line and {len(untimed) - 1:,} more have a reading but no time")


def read_power_log(file: str | os.PathLike[str], form: LogFormat | None = None) -> PowerLog:
    """Raises `AmbiguityError` where the log can be read in two ways, and `InputError` where in none."""
    form = form or LogFormat()
    if form.unit and not unit_in(form.unit):
        raise InputError(f"unknown unit '{form.unit}' (choices: {', '.join(UNITS)})")
    if form.max_gap_s is not None and not 0 < form.max_gap_s < math.inf:
        raise InputError(f"the longest gap is {form.max_gap_s:g} s; it must be above 0")
    sheet = read_sheet(Path(file), form.encoding)
    columns = reading_columns(sheet, form.column)
    _require_times(sheet, columns)
    groups = _rows_by_meter(sheet, meter_columns(sheet, columns, form.meter_column), form.meter)
    found = [
        (f"{owner} {sheet.headings[column]}" if len(columns) > 1 or not owner else owner, column, rows)
        for owner, rows in groups.items()
        for column in columns
    ]
    series = [(name.strip(), list(_cells(sheet, own, rows, unit_in(form.unit)))) for name, own, rows in found]
    silent = [name for name, cells in series if not cells]
    series = [(name, cells) for name, cells in series if cells]
    # A fan has numbers in another unit. A meter without any may have drawn power all the same.
    for name, column, rows in found if series else ():
        if not any(split_reading(sheet.rows[row][column]) for row in rows):
            option = "meter" if len(rows) < len(sheet.rows) and len(columns) == 1 else "column"
            problem = (
                f"{sheet.file}: '{name.strip()}' has no reading, so the sum of the others may be too low"
            )
            raise AmbiguityError(problem, option, "those to add up without it")
    if not series:
        raise InputError(f"{sheet.file}: there are no readings of power or energy in {some(silent)}")
    numbers = ((cell.digits, sheet.places[cell.row]) for _, cells in series for cell in cells)
    mark = decimal_mark(numbers, form.decimal, sheet.separator)
    heading = " ".join(sheet.headings[column] for column in sheet.time_columns)
    zone = zone_named(form.zone) if form.zone else zone_in_heading(heading)
    calendar = Calendar(list(zip(sheet.stamps, sheet.places, strict=True)), form.dates, zone)
    labels = label_columns(sheet)
    meters = [_meter(name, sheet, cells, calendar, mark, labels, form) for name, cells in series]
    notes = [f"The log adds up {plural(len(meters), 'meter')}: {some([own.name for own in meters], 8)}."]
    if silent:
        notes.append(f"Left out, with no reading of power or energy: {some(silent, 8)}.")
    return PowerLog(sheet.file, tuple(meters), (*notes, *sheet.notes))
