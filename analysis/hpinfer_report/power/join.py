"""The energy in each run's window. A gap is reported, and never bridged."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timezone
from itertools import pairwise

import numpy as np

from ..errors import ResultError
from ..files import Source, Sources, each_usable, load, read_all, require_any
from ..records import Array
from ..report import Report
from ..result import SITE_SCOPE, Metering, Result, Run
from ..tables import Column, Row, Table
from ..text import number, plural, some
from .invariants import MOST_REPEATS, comes_in_bursts
from .log import Meter, PowerLog

_FEWEST_READINGS = 3
_FEWEST_STEPS = 10  # of a counter's last digit
_CURVE_POINTS = 128
_AS_IF_SEVERAL = ", as if from several meters; see --power-meter-column"
_COLUMNS = (
    Column("test", "Test"),
    Column("model", "Model"),
    Column("scenario", "Scenario"),
    Column("users", "Users"),
    Column("start_utc", "Start", "UTC"),
    Column("window_s", "Window", "s"),
    Column("readings", "Readings"),
    Column("coverage_percent", "Covered", "%"),
    Column("energy_j", "Energy", "J"),
    Column("mean_w", "Power", "W"),
    Column("per_sample_j", "Per sample", "J"),
    Column("gflop_per_j", "Efficiency", "GFLOP/J"),
    Column("tokens_per_kwh", "Output", "tokens/kWh"),
    Column("valid"),
    Column("file"),
    Column("remark", "Remark", style="remark"),
)


def _utc(seconds: float, pattern: str = "%H:%M:%S") -> str:
    return datetime.fromtimestamp(seconds, timezone.utc).strftime(pattern)


def _gaps(meter: Meter, start: float, end: float) -> list[tuple[float, float]]:
    edges = np.concatenate([[-np.inf], meter.times_s, [np.inf]])
    wide = (np.diff(edges) > meter.max_gap_s) & (edges[:-1] < end) & (edges[1:] > start)
    return [(max(edges[at], start), min(edges[at + 1], end)) for at in np.flatnonzero(wide)]


def _joules_until(meter: Meter, times_s: Array) -> Array:
    """A counter's reading, or the integral of power that runs straight from one reading to the next."""
    if meter.counter:
        return np.asarray(np.interp(times_s, meter.times_s, meter.values))
    grid = np.union1d(times_s, meter.times_s[(meter.times_s > times_s[0]) & (meter.times_s < times_s[-1])])
    watts = np.interp(grid, meter.times_s, meter.values)
    joules = np.append(0, np.cumsum(np.diff(grid) * (watts[1:] + watts[:-1]) / 2))
    return np.asarray(joules[np.searchsorted(grid, times_s)])


def _readings(meter: Meter, start: float, end: float) -> int:
    return int(np.count_nonzero((meter.times_s >= start) & (meter.times_s <= end)))


def _fault(meter: Meter, start: float, end: float) -> str:
    gaps = _gaps(meter, start, end)
    within = meter.times_s[(meter.times_s >= start) & (meter.times_s <= end)]
    # One long gap makes all other intervals look short.
    if len(gaps) not in (1, 2) and not meter.vouched and comes_in_bursts(within):
        return f"the readings of '{meter.name}' come in bursts{_AS_IF_SEVERAL}"
    if np.isin(meter.repeats_s, within).sum() > max(1, MOST_REPEATS * within.size):
        return f"'{meter.name}' has several readings for one time{_AS_IF_SEVERAL}"
    if gaps:
        spans = [f"{_utc(first)} to {_utc(last)} ({number(last - first)} s)" for first, last in gaps]
        return f"a gap in '{meter.name}' from {some(spans, 3)}"
    if (count := _readings(meter, start, end)) < _FEWEST_READINGS:
        return (
            f"'{meter.name}' has {plural(count, 'reading')} in the window, and {_FEWEST_READINGS} are needed"
        )
    if meter.counter:
        first, last = np.searchsorted(meter.times_s, start, "right") - 1, np.searchsorted(meter.times_s, end)
        steps = np.diff(meter.values[first : last + 1])
        if (steps < 0).any():
            return f"the counter '{meter.name}' went backwards"
        levels = np.diff(np.unique(meter.values))
        # A counter that rises at every reading is fine enough, however large its least step.
        if levels.size and (steps == 0).any() and steps.sum() < _FEWEST_STEPS * levels.min():
            return f"the counter '{meter.name}' is too coarse for so short a window"
    return ""


def _window(run: Run) -> tuple[float, float] | None:
    stamps = run.stored.record("start_utc", "end_utc")
    try:
        start, end = (
            datetime.fromisoformat(stamps.text(name).replace("Z", "+00:00")).timestamp()
            for name in ("start_utc", "end_utc")
        )
    except ValueError:
        return None
    return (start, end) if end > start else None


def _metering(run: Run, log: PowerLog) -> Metering:
    if (window := _window(run)) is None:
        return Metering(None, 0, 0, 0, "the run has no measured window")
    start, end = window
    readings = min(_readings(meter, start, end) for meter in log.meters)
    lost_s = max(sum(last - first for first, last in _gaps(meter, start, end)) for meter in log.meters)
    metering = Metering(None, end - start, readings, float(1 - lost_s / (end - start)), "")
    if faults := [fault for meter in log.meters if (fault := _fault(meter, start, end))]:
        return replace(metering, remark=some(faults, 2, "; "))
    times_s = np.linspace(start, end, _CURVE_POINTS + 1)
    joules = np.sum([np.diff(_joules_until(meter, times_s)) for meter in log.meters], axis=0)
    if joules.sum() <= 0:
        return replace(metering, remark="the meters read zero")
    step_s = (end - start) / _CURVE_POINTS
    middles = tuple((times_s[1:] - start - step_s / 2).tolist())
    return replace(metering, energy_j=float(joules.sum()), times_s=middles, power_w=tuple(joules / step_s))


def _doubts(runs: Sequence[Run], log: PowerLog) -> list[str]:
    doubts = []
    times_s = np.concatenate([meter.times_s for meter in log.meters])
    if times_s.size and runs and not any(run.metering and run.metering.coverage > 0 for run in runs):
        first, last = (_utc(own, "%Y-%m-%d %H:%M:%S") for own in (times_s.min(), times_s.max()))
        doubts.append(f"The log runs from {first} to {last} UTC and covers no run. Is its time zone right?")
    low = [
        run.label
        for run in runs
        if 0 < run.energy_j.get(SITE_SCOPE, 0) < max(run.energy_j.values(), default=0)
    ]
    if low:
        doubts.append(
            f"The log gives less than hpinfer's own meters in test {some(low)}: does it cover every node?"
        )
    return doubts


def join_power_log(source: Source, log: PowerLog) -> Result:
    """The result with the log's energy as one more scope, `site-log`. The file does not change."""
    result = load(source)
    runs = []
    for run in result.runs:
        metering = _metering(run, log)
        energy_j = {scope: joules for scope, joules in run.energy_j.items() if scope != SITE_SCOPE}
        if metering.energy_j:
            energy_j[SITE_SCOPE] = metering.energy_j
        runs.append(replace(run, energy_j=energy_j, metering=metering))
    return replace(result, runs=tuple(runs), power_notes=(*log.notes, *_doubts(runs, log)))


def join_all(sources: Sources, log: PowerLog) -> tuple[list[Result], list[ResultError]]:
    readable, refused = read_all(sources)
    results = each_usable(lambda result: join_power_log(result, log), readable, refused)
    require_any(results, refused)
    return results, refused


def _overlaps(results: Sequence[Result]) -> list[str]:
    metered = [(run, result) for result in results for run in result.runs if SITE_SCOPE in run.energy_j]
    windows = sorted((window, str(result.file)) for run, result in metered if (window := _window(run)))
    pairs = {
        tuple(sorted((one, other))): None
        for (first, one), (second, other) in pairwise(windows)
        if one != other and second[0] < first[1]
    }
    return [
        f"{one} and {other} ran at the same time, and each is given the log's whole energy."
        for one, other in pairs
    ]


def power_remarks(results: Sequence[Result]) -> list[str]:
    """How the log was read, what is doubtful, and each run that it gives no energy for."""
    notes = dict.fromkeys(note for result in results for note in result.power_notes)
    lacks = [
        f"{result.file}: test {run.label} has no energy from the log: {run.metering.remark}"
        for result in results
        for run in result.runs
        if run.metering and run.metering.remark
    ]
    return [*notes, *_overlaps(results), *lacks]


def _row(result: Result, run: Run, metering: Metering) -> Row:
    joules = metering.energy_j
    return {
        "test": run.label,
        "model": run.settings.text("model"),
        "scenario": run.settings.text("scenario"),
        "users": run.users,
        "start_utc": run.facts.text("start_utc"),
        "window_s": metering.window_s,
        "readings": metering.readings,
        "coverage_percent": 100 * metering.coverage,
        "energy_j": joules,
        "mean_w": joules and joules / metering.window_s,
        "per_sample_j": run.per_sample_j(SITE_SCOPE),
        "gflop_per_j": run.flops_in_window / joules / 1e9 if joules and run.flops_in_window else None,
        "tokens_per_kwh": run.tokens_per_kwh(SITE_SCOPE),
        "valid": run.valid,
        "file": str(result.file),
        "remark": f"no figure: {metering.remark}" if metering.remark else None if run.valid else "INVALID",
    }


def power_table(result: Result) -> Table:
    """Each run of a result that a log was joined to, with its energy or the reason for having none."""
    rows = [_row(result, run, run.metering) for run in result.runs if run.metering]
    notes = [*result.power_notes, *([f"This is a {result.shortfall}."] if result.shortfall else [])]
    return Table(f"Energy of {result.name} from the site's log", _COLUMNS, rows, notes)


def energy(sources: Sources, log: PowerLog) -> Report:
    """A table for each file: every run's energy in the log, or the gap that keeps it from having one."""
    results, refused = join_all(sources, log)
    return Report([power_table(result) for result in results], _overlaps(results), refused)
