"""What all ranked lists share: a system's columns, places and ties, and the scope of energy."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from .errors import InputError
from .estimate import Estimate, tied
from .result import Result, Test
from .tables import Column, Row, Table
from .text import some

SYSTEM = (
    Column("system", "System"),
    Column("site", "Site"),
    Column("nodes", "Nodes"),
    Column("ranks"),
    Column("gpus", "GPUs"),
    Column("device", "Device"),
    Column("interconnect", "Interconnect"),
)
_ORIGIN = tuple(map(Column, ("ruleset", "precision_bits", "energy_scope", "start_utc", "simulation", "file")))
_PLACE = (Column("place", "Place"), Column("tie", "Tie"))
SPREAD = Column("spread_percent", "Spread", "±%")
REMARK = Column("remark", "Remark", style="remark")


@dataclass(frozen=True)
class Entry:
    result: Result
    figure: Estimate | None  # what the list is ordered by
    row: Row
    energy: dict[str, Row]  # the columns that depend on the scope


def outside_system(test: Test) -> Row:
    return {
        **dict.fromkeys(("nodes", "ranks", "interconnect")),
        "gpus": test.server_gpus,
        "device": test.servers,
    }


def describe_system(result: Result) -> Row:
    row: Row = {
        "system": result.name,
        "site": result.label("site") or None,
        "nodes": result.nodes,
        "ranks": result.ranks,
        "gpus": result.gpus or None,
        "device": result.device,
        "interconnect": "single node"
        if result.nodes == 1
        else result.label("interconnect", "network") or None,
        "ruleset": result.ruleset,
        "start_utc": result.job.text("start_utc"),
        "simulation": result.simulation or None,
        "file": str(result.file),
    }
    return row | outside_system(result.tests[0]) if result.is_of_outside_servers else row


def remark(*parts: str) -> str | None:
    return "; ".join(part for part in parts if part) or None


def _placed(entries: list[Entry], lowest_first: bool) -> list[Row]:
    """A tie shares the place above it only while it is also within the spread of that place's first."""
    sign = 1 if lowest_first else -1
    ranked = [(entry.figure, entry.row) for entry in entries if entry.figure]
    ranked.sort(key=lambda pair: sign * pair[0].value)
    leader = 0
    for position, (figure, row) in enumerate(ranked):
        above, row_above = ranked[position - 1]
        close = position > 0 and tied(above, figure)
        if close:
            row_above["tie"] = True
        if not close or not tied(ranked[leader][0], figure):
            leader = position
        row.update(place=leader + 1, tie=close, spread_percent=figure.spread_percent)
    return [row for _, row in ranked] + [entry.row for entry in entries if not entry.figure]


def check_scope(scope: str, results: Sequence[Result]) -> None:
    known = sorted({own for result in results for run in result.runs for own in run.energy_j})
    if scope and scope not in known:
        raise InputError(
            f"no file has energy of the scope '{scope}' (they have: {', '.join(known) or 'none'})"
        )


def list_table(title: str, columns: list[Column], entries: list[Entry], scope: str, by: str) -> Table:
    """A list's energy columns hold one scope: the one asked for, or else the one that most entries have."""
    scopes = Counter(own for entry in entries for own in entry.energy)
    scope = scope or next((own for own, _ in scopes.most_common(1)), "")
    entries = [
        replace(own, row={**own.row, **own.energy.get(scope, {}), "energy_scope": scope or None})
        for own in entries
    ]
    rows = _placed(entries, lowest_first=by == "latency")
    names = Counter(row["system"] for row in rows)
    file = Column("file", "File" if max(names.values()) > 1 else "")
    place = _PLACE if any(row.get("tie") for row in rows) else (_PLACE[0], Column("tie"))
    table = Table(title, [*place, *SYSTEM, *columns, *_ORIGIN[:-1], file, REMARK], rows)
    if scope in scopes:
        others = [own for own in scopes if own != scope]
        rest = f" --scope shows {some(others)} instead." if others and by != "energy" else ""
        table.notes.append(f"Energy is that of the scope {scope}.{rest}")
    if any(not entry.result.gpus and entry.row["nodes"] for entry in entries):
        table.notes.append("Without GPUs, a figure per GPU is per rank.")
    if len(rows) > 1 and any(row.get("place") and row["spread_percent"] is None for row in rows):
        table.notes.append("Where no spread was measured, a small lead may be noise: run with --repeat.")
    return table


def simulated(simulation: str) -> str:
    return f"SIMULATED ({simulation}), no measurement: " if simulation else ""


def unofficial_remark(reasons: Sequence[str]) -> str:
    return f"unofficial: {some(reasons, 3, '; ') or 'no reason is stored'}"
