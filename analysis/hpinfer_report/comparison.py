"""What changed from one result to another."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from . import figures
from .changes import system_changes
from .curves.points import skipped_points
from .errors import InputError
from .estimate import Estimate, noise
from .files import Source, load, require_one_origin
from .layout import LAYOUT_KEYS, Layout
from .probes import probe_figures
from .report import Report
from .result import Result, Test
from .score import checked_score
from .span import checked_span, spans_nodes
from .tables import Column, Row, Table
from .text import plural, some
from .workload import Workload

REGRESSION = "REGRESSION"
_COLUMNS = (
    Column("test", "Test"),
    Column("figure", "Figure"),
    Column("unit", "Unit"),
    Column("before_value", "Before"),
    Column("after_value", "After"),
    Column("change_percent", "Change", "%", "change"),
    Column("noise_percent", "Noise", "±%"),
    Column("noise_from", "Noise from"),
    Column("outcome", "Outcome"),
    Column("remark", "Remark", style="remark"),
)
_ACCEPTANCE = ("PASS", "WARN", "INCOMPLETE", "FAIL")
_SAME_LENGTH = 0.02  # how far the mean lengths of answers that ended early may differ
_CHOSEN = (
    *("batch", "rate_per_s", "load", *LAYOUT_KEYS, "precision", "backend", "transport", "seed"),
    *("concurrency", "encoding"),
)


@dataclass
class Comparison(Report):
    regressions: list[Row] = field(default_factory=list)


@dataclass(frozen=True)
class _Pair:
    """One figure in both results."""

    name: str
    unit: str
    before: Estimate | None
    after: Estimate | None
    lower_is_better: bool = False
    unjudged: str = ""  # why a change in it says nothing of the system


def _rows(test: str, pairs: Iterator[_Pair], threshold_percent: float) -> Iterator[Row]:
    for pair in pairs:
        old, new = pair.before, pair.after
        if old is None or new is None or old.value <= 0:
            continue
        change, spread = 100 * (new.value / old.value - 1), 100 * noise(old, new) / old.value
        gain, sources = -change if pair.lower_is_better else change, old.sources | new.sources
        if pair.unjudged:
            outcome = f"not judged: {pair.unjudged}"
        elif abs(change) <= spread:
            outcome = "within noise" if sources else "same"
        elif gain < -threshold_percent:
            outcome = REGRESSION
        elif sources or gain > threshold_percent:
            outcome = "better" if gain > 0 else "worse"
        else:
            outcome = "within threshold"
        yield {
            "test": test,
            "figure": pair.name,
            "unit": pair.unit,
            "before_value": old.value,
            "after_value": new.value,
            "change_percent": change,
            "noise_percent": spread if sources else None,
            "noise_from": ", ".join(sorted(sources)) or None,
            "outcome": outcome,
        }


def _curves(result: Result) -> set[tuple[Workload, Layout]]:
    return {(test.workload.at_any_load, test.layout) for test in result.tests if test.workload.users}


def _matched(before: Result, after: Result) -> list[tuple[Test, Test]]:
    """Tests of one model, scenario, placement and number of users pair up, the most alike first."""
    shared_curves = _curves(before) & _curves(after)

    def kind(test: Test) -> tuple[object, ...]:
        work, curve = test.workload, (test.workload.at_any_load, test.layout)
        # Curves end at different points, and what is left of one must not pair with another.
        return work.model, work.scenario, work.placement, work.users, curve in shared_curves and curve

    kinds = defaultdict(list)
    for test in after.tests:
        kinds[kind(test)].append(test)

    def distance(pair: tuple[Test, Test]) -> tuple[bool, int, int]:
        old, new = pair
        differing = sum(old.settings.get(name) != new.settings.get(name) for name in _CHOSEN)
        return old.workload != new.workload, differing, abs(old.index - new.index)

    candidates = [(old, new) for old in before.tests for new in kinds[kind(old)]]
    pairs: dict[int, tuple[Test, Test]] = {}
    taken = set()
    for old, new in sorted(candidates, key=distance):
        if old.index not in pairs and new.index not in taken:
            pairs[old.index] = (old, new)
            taken.add(new.index)
    return [pairs[index] for index in sorted(pairs)]


def _other_work(old: Test, new: Test) -> str:
    """Empty if the two did the same work."""
    if old.workload != new.workload:
        return "other workload"
    if not (old.ended_early or new.ended_early):
        return ""
    before, after = (figures.fact(test, "mean_output_tokens") or 0 for test in (old, new))
    return "" if math.isclose(before, after, rel_tol=_SAME_LENGTH) else "other lengths"


def _closed_loop_figures(old: Test, new: Test, other: str) -> Iterator[_Pair]:
    yield _Pair("output", "tokens/s", figures.tokens_per_s(old), figures.tokens_per_s(new), unjudged=other)
    speeds = figures.tokens_per_s_per_user(old), figures.tokens_per_s_per_user(new)
    yield _Pair("output per user", "tokens/s", *speeds, unjudged=other)
    bounds = {
        tuple(test.settings.number(f"{own}_bound_ms") for own in figures.LATENCIES) for test in (old, new)
    }
    goodputs = figures.goodput_per_s(old), figures.goodput_per_s(new)
    yield _Pair(
        "goodput", "requests/s", *goodputs, unjudged=other or ("other bounds" if len(bounds) > 1 else "")
    )


def _test_figures(old: Test, new: Test) -> Iterator[_Pair]:
    scenario, other = new.workload.scenario, _other_work(old, new)
    given = "set rate" if old.rate_is_given or new.rate_is_given else ""
    rates = figures.samples_per_s(old), figures.samples_per_s(new)
    yield _Pair("throughput", "samples/s", *rates, unjudged=other or given)
    if new.workload.users:
        yield from _closed_loop_figures(old, new, other)
    offered = [figures.fact(test, "rate_offered_per_s") or 1 for test in (old, new)]
    # Latency and energy follow the load, so they speak of the system only at one and the same.
    unlike = "" if math.isclose(offered[0], offered[1], rel_tol=0.01) else "other rate"
    for latency in () if scenario == "offline" else figures.LATENCIES:
        for percent in (50, 99):
            tails = (figures.percentile_ms(test, percent, latency) for test in (old, new))
            name = f"{figures.LATENCY_NAMES[latency]} p{percent}"
            yield _Pair(name, "ms", next(tails), next(tails), lower_is_better=True, unjudged=other or unlike)
    searched = old.runs[0].searched and new.runs[0].searched
    unjudged = other or ("" if searched else unlike)
    for scope in old.scopes:
        both = figures.samples_per_j(old, scope), figures.samples_per_j(new, scope)
        yield _Pair(f"efficiency, {scope}", "samples/J", *both, unjudged=unjudged)
        both = figures.tokens_per_kwh(old, scope), figures.tokens_per_kwh(new, scope)
        yield _Pair(f"output, {scope}", "tokens/kWh", *both, unjudged=unjudged)


def _verdict_row(test: str, outcome: str, remark: str) -> Row:
    return {"test": test, "figure": "verdict", "outcome": outcome, "remark": remark}


def _test_rows(old: Test, new: Test, threshold_percent: float) -> Iterator[Row]:
    if old.valid and new.valid:
        yield from _rows(new.title, _test_figures(old, new), threshold_percent)
    elif new.valid:
        yield _verdict_row(new.title, "better", "it was INVALID and is now VALID")
    else:
        reason = some(next(run for run in new.runs if not run.valid).stored.texts("reasons"), 1)
        if old.valid:
            outcome = REGRESSION if old.workload == new.workload else "not judged: other workload"
            yield _verdict_row(new.title, outcome, f"it was VALID and is now INVALID: {reason}")
        else:
            yield _verdict_row(new.title, "not judged: INVALID", f"INVALID in both: {reason}")


def _score_figures(before: Result, after: Result, pairs: list[tuple[Test, Test]]) -> Iterator[_Pair]:
    old, new = checked_score(before), checked_score(after)
    if old is None or new is None:
        return
    used = {part.integer(f"{role}_test_index") for part in after.score_parts for role in ("server", "local")}
    classes = {(result.ruleset, result.score.integer("precision_bits")) for result in (before, after)}
    other = "other ruleset or precision" if len(classes) > 1 else ""
    if before.score_class != after.score_class:
        other = "other class"
    if any(first.workload != second.workload for first, second in pairs if second.index in used):
        other = other or "other workload"
    yield _Pair("Rserve", "TFLOP/s", old.rserve, new.rserve, unjudged=other)
    yield _Pair("Rlocal", "TFLOP/s", old.rlocal, new.rlocal, unjudged=other)
    yield _Pair("Rgemm", "TFLOP/s", old.rgemm, new.rgemm, unjudged=other)
    for scope, figure in old.efficiency.items():
        yield _Pair(f"efficiency, {scope}", "GFLOP/J", figure, new.efficiency.get(scope), unjudged=other)


def _span_figures(before: Result, after: Result) -> Iterator[_Pair]:
    old, new = checked_span(before), checked_span(after)
    if old is None or new is None:
        return
    differences = {
        "other class": old.score_class != new.score_class,
        "other ruleset or precision": (before.ruleset, old.kind) != (after.ruleset, new.kind),
        "other workload": old.test.workload != new.test.workload,
        "only one spans nodes": spans_nodes(old.test) != spans_nodes(new.test),
    }
    other = next((words for words, found in differences.items() if found), "")
    yield _Pair("Rspan", "TFLOP/s", old.rspan, new.rspan, unjudged=other)
    for scope, figure in old.tokens_per_kwh.items():
        yield _Pair(f"Rspan, {scope}", "tokens/kWh", figure, new.tokens_per_kwh.get(scope), unjudged=other)


def _probe_figures(before: Result, after: Result) -> Iterator[_Pair]:
    later = {(own.name, own.unit): own for own in probe_figures(after) if own.valid}
    for old in probe_figures(before):
        if not old.valid or not (new := later.get((old.name, old.unit))):
            continue
        yield _Pair(old.name, old.unit, Estimate(old.median), Estimate(new.median), old.is_latency)
        # One bad part among many leaves the median where it was.
        if min(old.values.size, new.values.size) > 2 and not old.is_latency:
            worst = [Estimate(float(own.values.min())) for own in (old, new)]
            yield _Pair(f"{old.name}, slowest", old.unit, worst[0], worst[1])


def _verdict_rows(before: Result, after: Result, pairs: list[tuple[Test, Test]]) -> Iterator[Row]:
    if before.acceptance in _ACCEPTANCE and after.acceptance in _ACCEPTANCE:
        step = _ACCEPTANCE.index(after.acceptance) - _ACCEPTANCE.index(before.acceptance)
        worse = "worse" if after.acceptance == "WARN" else REGRESSION
        outcome = "same" if step == 0 else "better" if step < 0 else worse
        yield _verdict_row("acceptance", outcome, f"it was {before.acceptance} and is {after.acceptance}")
    sound = {probe.kind for probe in before.probes if probe.valid}
    for probe in after.probes:
        if not probe.valid and probe.kind in sound:
            reason = some(probe.stored.texts("reasons"), 1)
            yield _verdict_row(
                f"probe {probe.kind}", REGRESSION, f"it was VALID and is now INVALID: {reason}"
            )
    lost = REGRESSION if after.shortfall else "only before"
    why = f"missing from a {after.shortfall}" if after.shortfall else ""
    for kind in sorted(sound - {probe.kind for probe in after.probes}):
        yield _verdict_row(f"probe {kind}", lost, why)
    old_indices, new_indices = ({pair[side].index for pair in pairs} for side in (0, 1))
    yield from (_verdict_row(own.title, lost, why) for own in before.tests if own.index not in old_indices)
    yield from (
        _verdict_row(own.title, "only after", "") for own in after.tests if own.index not in new_indices
    )


def compare(before: Source, after: Source, threshold_percent: float = 5) -> Comparison:
    """The figures, regressions first, and then what changed in the system."""
    if not 0 <= threshold_percent < math.inf:
        raise InputError(f"the threshold is {threshold_percent:g}%; it must be a number from 0 up")
    old, new = load(before), load(after)
    require_one_origin([old, new])
    pairs = _matched(old, new)
    rows = list(_rows("score", _score_figures(old, new, pairs), threshold_percent))
    rows += _rows("score", _span_figures(old, new), threshold_percent)
    for first, second in pairs:
        rows += _test_rows(first, second, threshold_percent)
    rows += _rows("probe", _probe_figures(old, new), threshold_percent)
    if not rows and not new.shortfall:
        raise InputError(f"{old.file} and {new.file} have no test or probe in common")
    rows += _verdict_rows(old, new, pairs)
    rows.sort(key=lambda row: row["outcome"] != REGRESSION)
    table = Table(f"Figures, from {old.file} to {new.file}", _COLUMNS, rows)
    if any(row["before_value"] and row["noise_percent"] is None for row in table.rows):
        table.notes.append("Where no noise was measured, the threshold alone decides: run with --repeat.")
    if old.size != new.size:
        table.notes.append(f"These are totals of unlike sizes: {old.size}, and then {new.size}.")
    regressions = [row for row in table.rows if row["outcome"] == REGRESSION]
    notes = [f"{result.file} is a {result.shortfall}." for result in (old, new) if result.shortfall]
    notes += [f"In {result.file}, {skipped_points(result)}" for result in (old, new) if result.skipped]
    count = plural(len(regressions), "regression") if regressions else "No regression"
    notes.append(f"{count}, at a threshold of {threshold_percent:g}%.")
    return Comparison([table, system_changes(old, new, pairs)], notes, regressions=regressions)
