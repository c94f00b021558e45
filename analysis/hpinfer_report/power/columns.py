"""Decides which columns of a log hold readings, and which say whose they are."""

import re
from fnmatch import fnmatchcase

from ..errors import AmbiguityError, InputError
from ..text import some
from .readings import Unit, split_reading, unit_in
from .sheet import Sheet


def _words(*words: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z])({'|'.join(words)})s?(?![a-z])", re.I)


TOTAL = _words("total", "sum", "gesamt", "summe")
_BRACKETS = re.compile(r"[\[(].*[\])]")
_UNIT = _words("unit", "einheit")
_READING = re.compile(r"power|pwr|energy|leistung|puissance|value|reading|consum", re.I)
_NOT_A_READING = _words("min", "max", "minimum", "maximum", "peak", "limit", "cap", "factor", "apparent")
_METER = _words(
    *("host", "hostname", "node", "nodename", "server", "pdu", "outlet", "meter", "device", "sensor", "name"),
    *("rack", "psu", "phase", "circuit", "feed", "source", "instance", "bmc"),
)
_REMARK = _words("status", "state", "comment", "note", "remark", "event", "quality", "health", "job", "test")


def matching(patterns: str, names: list[str]) -> list[str]:
    """The names that fit. A name is its own pattern, whatever characters it has."""
    wanted = [pattern.strip().lower() for pattern in (patterns, *patterns.split(","))]
    return [
        name for name in names if any(name.lower() == own or fnmatchcase(name.lower(), own) for own in wanted)
    ]


def _others(sheet: Sheet) -> list[int]:
    return [column for column in range(len(sheet.headings)) if column not in sheet.time_columns]


def _is_numeric(sheet: Sheet, column: int) -> bool:
    with_digits = [cell for cell in sheet.cells(column)[:1000] if re.search(r"\d", cell)]
    return 2 * sum(split_reading(cell) is not None for cell in with_digits) > len(with_digits)


def unit_column(sheet: Sheet) -> int | None:
    named = (column for column in _others(sheet) if _UNIT.search(sheet.headings[column]))
    return next((own for own in named if any(map(unit_in, set(sheet.cells(own))))), None)


def _unit_of(sheet: Sheet, column: int) -> Unit | None:
    after = (reading[1] for cell in sheet.cells(column)[:1000] if (reading := split_reading(cell)))
    return unit_in(sheet.headings[column]) or next(filter(None, map(unit_in, after)), None)


def _stem(heading: str) -> str:
    """What is left of `PDU A (W)` or `node017` without the part that counts them."""
    return re.sub(r"\d+|(?<![a-z])[a-z](?![a-z])|[\W_]", "", heading.lower())


def _is_blank(sheet: Sheet, column: int) -> bool:
    return not any(map(split_reading, set(sheet.cells(column))))


def _require_all_alike(sheet: Sheet, chosen: list[int], choices: str) -> None:
    """A column that is headed as the readings are is a meter too, whatever became of its cells."""
    first = sheet.headings[chosen[0]]
    for column in _others(sheet):
        heading = sheet.headings[column]
        if column in chosen or _NOT_A_READING.search(heading) or re.fullmatch(r"column \d+", heading):
            continue
        if unit := unit_in(heading):
            alike = unit.counter == (_unit_of(sheet, chosen[0]) or unit).counter
        else:
            alike = not _BRACKETS.search(heading) and _stem(heading) == _stem(_BRACKETS.sub("", first))
        if alike:
            problem = f"{sheet.file}: the column '{heading}' looks like a meter's, but was not understood"
            raise AmbiguityError(problem, "column", f"those to add up without it, of: {choices}")


def label_columns(sheet: Sheet) -> list[int]:
    """Those that could name something. Brackets in a heading hold the unit of a measurement."""
    return [
        column
        for column in _others(sheet)
        if not _BRACKETS.search(sheet.headings[column])
        and not _unit_of(sheet, column)
        and not _READING.search(sheet.headings[column])
    ]


def reading_columns(sheet: Sheet, patterns: str) -> list[int]:
    names = sheet.headings
    numeric = [column for column in _others(sheet) if _is_numeric(sheet, column)]
    choices = some([names[column] for column in numeric], 12)
    if patterns:
        wanted = matching(patterns, names)
        if any(names[column] in wanted for column in numeric):
            return [
                column
                for column in _others(sheet)
                if names[column] in wanted and (column in numeric or _is_blank(sheet, column))
            ]
        raise InputError(f"{sheet.file}: no column of numbers fits '{patterns}' (there are: {choices})")
    likely = [column for column in numeric if not _NOT_A_READING.search(names[column])]
    units = {column: _unit_of(sheet, column) for column in likely}
    chosen = (
        [column for column, unit in units.items() if unit and not unit.counter]
        or [column for column, unit in units.items() if unit]
        or [column for column in likely if _READING.search(names[column])]
        or likely
    )
    if len(totals := [column for column in chosen if TOTAL.search(names[column])]) == 1:
        return totals
    unnamed = any(names[column] == f"column {column + 1}" for column in chosen)
    if len(chosen) == 1 or (len({_stem(names[column]) for column in chosen}) == 1 and not unnamed):
        _require_all_alike(sheet, chosen, choices)
        return chosen
    problem = f"{sheet.file}: it is not clear which columns to add up"
    raise AmbiguityError(problem, "column", f"names or patterns, between commas, of: {choices}")


def meter_columns(sheet: Sheet, readings: list[int], stated: str) -> list[int]:
    names = sheet.headings
    others = [column for column in _others(sheet) if column not in (*readings, unit_column(sheet))]
    choices = f"none, or one of: {some([names[column] for column in others], 12)}"
    if stated.lower() == "none":
        return []
    if stated:
        if chosen := [column for column in others if names[column] in matching(stated, names)]:
            return chosen
        raise InputError(f"{sheet.file}: no column fits '{stated}' (give {choices})")
    others = [own for own in others if not _REMARK.search(names[own]) and not unit_in(names[own])]
    values = {column: set(sheet.cells(column)) - {""} for column in others}
    # A meter's name recurs. A column of numbers holds names only if its heading is just that, like `outlet`.
    recurring = [column for column in others if 0 < len(values[column]) <= len(sheet.rows) / 2]
    texts = [column for column in recurring if not _is_numeric(sheet, column)]
    bare = [
        own
        for own in recurring
        if _METER.fullmatch(re.sub(r"(?i)[\W_]*(id|no|nr|number)?\W*$", "", names[own]))
    ]
    if named := [own for own in recurring if own in bare or (own in texts and _METER.search(names[own]))]:
        return named
    for column in texts:
        if len(values[column]) > 1 and all(sheet.cells(column)):
            problem = f"{sheet.file}: the column '{names[column]}' may name meters that are to be added up"
            raise AmbiguityError(problem, "meter_column", choices)
    return []
