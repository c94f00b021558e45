"""What differs between the systems and the settings of two results."""

from collections.abc import Iterator, Mapping, Sequence

from .records import mean_of
from .result import Result, Test
from .series import read_series, throttled_ranks
from .tables import Column, Row, Table
from .text import number, plain, plural, some, tally

RANK_FACTS = {
    "device": "device",
    "driver": "driver",
    "device_memory_bytes": "device memory (B)",
    "max_core_clock_mhz": "highest core clock (MHz)",
    "max_memory_clock_mhz": "highest memory clock (MHz)",
    "power_limit_w": "power limit (W)",
    "default_power_limit_w": "default power limit (W)",
    "cpu_model": "CPU",
    "threads": "compute threads",
    "kernel": "kernel",
}
# A mean under load, and the least change in it that is worth a row.
_UNDER_LOAD = {
    "core_clock_mhz": ("mean core clock (MHz)", 15),
    "memory_clock_mhz": ("mean memory clock (MHz)", 15),
    "temperature_c": ("mean temperature (°C)", 5),
}
_MOST_PLANS = 5


def rank_facts(result: Result) -> dict[str, str]:
    ranks = result.rank_info
    return {
        title: tally(plain(value) if value == value else "" for value in ranks[name].tolist())
        for name, title in RANK_FACTS.items()
    }


def _differences(part: str, before: Mapping[str, object], after: Mapping[str, object]) -> Iterator[Row]:
    for name in dict.fromkeys([*before, *after]):
        old, new = plain(before.get(name)), plain(after.get(name))
        if old != new:
            yield {"part": part, "name": name, "before": old or None, "after": new or None}


def _members(before: Result, after: Result, column: str, name: str) -> Iterator[Row]:
    old, new = (set(result.rank_info.texts(column)) - {""} for result in (before, after))
    gone, added = some(sorted(old - new), 3), some(sorted(new - old), 3)
    yield from _differences("hardware", {f"{name} not in both": gone}, {f"{name} not in both": added})


def _job_facts(result: Result) -> dict[str, object]:
    sizes = {"ranks": result.ranks, "nodes": result.nodes, "GPUs": result.gpus}
    bindings = some(sorted(set(result.rank_info.texts("cpus"))), 4, " | ")
    return {"ruleset": result.ruleset, **sizes, **rank_facts(result), "CPU bindings": bindings}


def _input_digests(result: Result) -> dict[str, str]:
    rows = (result.stored / "input_digests").table().rows()
    return {f"{row.text('kind')} {row.text('name')}": row.text("digest") for row in rows}


def _test_facts(test: Test) -> dict[str, object]:
    run = test.runs[0]
    # A rate that hpinfer chose is a figure, not a setting.
    settings = {
        name: own for name, own in test.settings.items() if name != "rate_per_s" or test.rate_is_given
    }
    return {**settings, "weights": run.weights, "route": run.facts.text("transport_route")}


def _test_changes(before: Test, after: Test) -> Iterator[Row]:
    part = f"test {after.title}"
    yield from _differences(part, _test_facts(before), _test_facts(after))
    limits = [{"limited by": test.runs[0].facts.text("limited_by")} for test in (before, after)]
    yield from _differences(part, *limits)
    series = [read_series(test.runs[-1], *_UNDER_LOAD, "throttle_reasons") for test in (before, after)]
    for column, (name, least) in _UNDER_LOAD.items():
        old, new = (mean_of(own[column]) for own in series)
        if old is not None and new is not None and abs(new - old) >= least:
            yield {"part": part, "name": name, "before": number(old), "after": number(new)}
    throttled = [
        {f"throttled: {why}": plural(count, "rank") for why, count in throttled_ranks(own).items()}
        for own in series
    ]
    yield from _differences(part, *throttled)


def system_changes(before: Result, after: Result, pairs: Sequence[tuple[Test, Test]]) -> Table:
    def listed(group: str) -> list[Row]:
        return list(_differences(group, (before.stored / group).pairs(), (after.stored / group).pairs()))

    rows = list(_differences("hardware", _job_facts(before), _job_facts(after)))
    rows += [*_members(before, after, "host", "hosts"), *_members(before, after, "device_uuid", "GPUs")]
    if before.is_of_outside_servers and after.is_of_outside_servers:
        rows = [row | {"part": "clients' hardware"} for row in rows]
    for group in ("libraries", "build", "environment", "system"):
        rows += listed(group)
    if all(digests := [_input_digests(result) for result in (before, after)]):
        rows += _differences("contents", *digests)
    for old, new in pairs:
        rows += _test_changes(old, new)
    plans = [row for row in listed("tuning") if row["before"] and row["after"]]
    notes = [f"{len(plans)} ops ran with another tuned plan."] if len(plans) > _MOST_PLANS else []
    rows += plans[:_MOST_PLANS]
    columns = [Column(key, key.capitalize()) for key in ("part", "name", "before", "after")]
    return Table("System and settings", columns, rows, notes if rows else ["Nothing changed."])
