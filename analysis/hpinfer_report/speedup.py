"""Speed-up and efficiency over the number of ranks."""

from . import figures
from .errors import InputError
from .files import Sources, each_usable, read_all, require_any, require_one_origin
from .projection import project
from .report import Report
from .score import with_checked_runs
from .sweeps import STAGES, STEP_PARTS, Point, Sweep, find_sweeps
from .tables import Column, Row, Table
from .text import number, plural

_COLUMNS = (
    Column("kind", "Kind"),
    Column("ranks", "Ranks"),
    Column("nodes", "Nodes"),
    Column("layout", "Layout"),
    Column("batch", "Batch"),
    Column("sweep", "Best of sweep"),
    Column("samples_per_s", "Throughput", "samples/s"),
    Column("spread_percent", "Spread", "±%"),
    Column("samples_per_s_per_rank", "Per rank", "samples/s"),
    Column("speed_up", "Speed-up"),
    Column("efficiency_percent", "Efficiency", "%"),
    Column("growing_stage", "Grows most"),
    Column("growth_ms", "By", "ms"),
    Column("link_latency_us", "Link", "µs"),
    Column("link_gb_per_s", "Link", "GB/s"),
    Column("limited_by", "Limit"),
    Column("placement"),
    Column("file"),
)
_LEAST_GROWTH = 0.02  # of the baseline's time


def _stage_times(sweep: Sweep, point: Point) -> dict[str, float]:
    if sweep.strong:
        return {part: point.traffic("decode", f"{part}_ms") or 0 for part in STEP_PARTS}
    # In Offline, these two tell only how deep the queue was kept.
    idle = ("send_lag", "queue") if point.test.workload.scenario == "offline" else ()
    stages = [stage for stage in STAGES if stage not in idle]
    return {stage.replace("_", " "): figures.fact(point.test, f"stages_{stage}_ms") or 0 for stage in stages}


def _growth(sweep: Sweep, point: Point) -> Row:
    before, after = _stage_times(sweep, sweep.baseline), _stage_times(sweep, point)
    if sweep.strong and not before["compute"]:
        del before["compute"], after["compute"]  # one rank times no steps
    stage = max(after, key=lambda own: after[own] - before[own])
    growth_ms = after[stage] - before[stage]
    doubt_ms = figures.fact(point.test, "clock_uncertainty_ms") or 0
    if point.ranks <= sweep.baseline.ranks or growth_ms <= max(
        _LEAST_GROWTH * sum(before.values()), doubt_ms
    ):
        return {}
    return {"growing_stage": stage, "growth_ms": growth_ms}


def _against_baseline(
    sweep: Sweep, ranks: int, rate: float, latency_ms: float | None, speed: float | None
) -> Row:
    speed_up = rate / sweep.baseline.rate.value
    return {
        "ranks": ranks,
        "placement": sweep.placement,
        "samples_per_s": rate,
        "samples_per_s_per_rank": None if sweep.baseline.test.is_of_outside_servers else rate / ranks,
        "speed_up": speed_up,
        "efficiency_percent": 100 * speed_up * sweep.baseline.ranks / ranks,
        "link_latency_us": None if latency_ms is None else 1e3 * latency_ms,
        "link_gb_per_s": None if speed is None else speed / 1e9,
    }


def _measured(sweep: Sweep, point: Point) -> Row:
    kind = "decode" if sweep.strong else "batch"
    link = point.traffic(kind, "link_latency_ms"), point.traffic(kind, "link_bytes_per_s")
    return {
        **_against_baseline(sweep, point.ranks, point.rate.value, *link),
        **_growth(sweep, point),
        "kind": "baseline" if point is sweep.baseline else "measured",
        "nodes": point.result.nodes,
        "layout": point.test.layout.short if sweep.strong else None,
        "batch": point.test.settings.integer("batch"),
        "sweep": point.test.sweep or None,
        "spread_percent": point.rate.spread_percent,
        "limited_by": point.test.runs[-1].facts.text("limited_by"),
        "file": str(point.result.file),
    }


def _baseline_note(sweep: Sweep) -> str:
    base = sweep.baseline.result
    note = f"The baseline is {plural(base.ranks, 'rank')} on {plural(base.nodes, 'node')}"
    if sweep.baseline.test.is_of_outside_servers:
        return note + ". Ranks and nodes are the clients', and say nothing of the servers' size."
    if sweep.strong or sweep.placement == "local":
        return note + "."
    if base.nodes == 1:
        return note + ": no run has two nodes, so this says nothing of the network."
    return note + (", since one node uses no network." if base.nodes == 2 else "; no run has just two.")


def sweep_table(sweep: Sweep, sizes: list[int] | None = None) -> Table:
    rows = [_measured(sweep, point) for point in sweep.points]
    notes, last = [_baseline_note(sweep)], sweep.points[-1]
    if isinstance(growth_ms := rows[-1].get("growth_ms"), float):
        whole = "a decode step" if sweep.strong else "a request's latency"
        stage = rows[-1]["growing_stage"]
        notes.append(f"Of {whole}, {stage} grows most: by {number(growth_ms)} ms at {last.ranks:,} ranks.")
    elif last is not sweep.baseline:
        notes.append(f"No stage grows by more than {_LEAST_GROWTH:.0%} of the baseline's time.")
    projection = project(sweep, sizes)
    for own in projection.points:
        row = _against_baseline(
            sweep, own.ranks, own.samples_per_s, own.link_latency_ms, own.link_bytes_per_s
        )
        rows.append({**row, "kind": "projection", "limited_by": own.limit})
    notes.append(projection.basis)
    kind = "Strong" if sweep.strong else "Fixed-load" if last.test.workload.users else "Weak"
    return Table(f"{kind} scaling: {sweep.title}", _COLUMNS, rows, notes)


def scaling(sources: Sources, project_to: list[int] | None = None) -> Report:
    """A table for each workload and placement. `project_to` (ranks) defaults to 2 and 4 times the most."""
    readable, refused = read_all(sources)
    results = each_usable(with_checked_runs, readable, refused)
    require_any(results, refused)
    require_one_origin(results)
    sweeps, notes = find_sweeps(results)
    if not sweeps:
        sizes = ", ".join(map(str, sorted({result.ranks for result in results})))
        need = "scaling needs one valid test on one kind of device at two job sizes or more"
        raise InputError(*map(str, refused), *notes[:5], f"{need}; these files have {sizes} ranks")
    if len({result.name for result in results if result.label("name", "system")}) > 1:
        notes.append(
            "The files name different systems. Where several have one size, the fastest stands for it."
        )
    return Report([sweep_table(sweep, project_to) for sweep in sweeps], notes, refused)
