"""Lists in the style of the TOP500 and the Green500, by the score or by one workload."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from . import figures
from .errors import InputError
from .estimate import Estimate, tied
from .figures import value_of
from .files import Sources, each_usable, read_all, require_any
from .report import Report
from .result import Result, Test
from .score import RULESET, Score, checked_score
from .tables import Column, Row, Table
from .text import some
from .workload import selects

ORDERS = ("performance", "energy", "per-gpu", "rlocal", "rgemm", "latency")

_SYSTEM = (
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
_SPREAD = Column("spread_percent", "Spread", "±%")
_REMARK = Column("remark", "Remark", style="remark")


@dataclass(frozen=True)
class _Entry:
    result: Result
    figure: Estimate | None  # what the list is ordered by
    row: Row
    energy: dict[str, Row]  # the columns that depend on the scope


def _outside_system(test: Test) -> Row:
    return {**dict.fromkeys(("nodes", "ranks", "gpus", "interconnect")), "device": test.servers}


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
    return row | _outside_system(result.tests[0]) if result.is_of_outside_servers else row


def _remark(*parts: str) -> str | None:
    return "; ".join(part for part in parts if part) or None


def _placed(entries: list[_Entry], lowest_first: bool) -> list[Row]:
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


def _table(title: str, columns: list[Column], entries: list[_Entry], scope: str, by: str) -> Table:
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
    table = Table(title, [*place, *_SYSTEM, *columns, *_ORIGIN[:-1], file, _REMARK], rows)
    if scope in scopes:
        others = [own for own in scopes if own != scope]
        rest = f" --scope shows {some(others)} instead." if others and by != "energy" else ""
        table.notes.append(f"Energy is that of the scope {scope}.{rest}")
    if any(not entry.result.gpus and entry.row["nodes"] for entry in entries):
        table.notes.append("Without GPUs, a figure per GPU is per rank.")
    if len(rows) > 1 and any(row.get("place") and row["spread_percent"] is None for row in rows):
        table.notes.append("Where no spread was measured, a small lead may be noise: run with --repeat.")
    return table


def _score_entries(result: Result, score: Score, by: str) -> Iterator[tuple[str, _Entry]]:
    share = 1 / result.devices()
    unchecked = "" if result.ruleset == RULESET else "as stored: this version cannot recompute its ruleset"
    reasons = "" if result.official else some(result.unofficial_reasons, 3, "; ") or "no reason is stored"
    row = describe_system(result) | {
        "official": result.official,
        "class": result.score_class,
        "precision_bits": result.score.integer("precision_bits"),
        "rserve_tflop_per_s": value_of(score.rserve),
        "rlocal_tflop_per_s": value_of(score.rlocal),
        "rgemm_tflop_per_s": value_of(score.rgemm),
        "rserve_per_gpu_tflop_per_s": value_of(score.rserve, share),
        "rlocal_per_gpu_tflop_per_s": value_of(score.rlocal, share),
        "remark": _remark(reasons and f"unofficial: {reasons}", result.shortfall, unchecked),
    }
    energy: dict[str, Row] = {
        scope: {"efficiency_gflop_per_j": figure.value, "mean_w": score.mean_w.get(scope)}
        for scope, figure in score.efficiency.items()
    }
    if by == "energy":
        for scope, figure in score.efficiency.items():
            yield scope, _Entry(result, figure, row, energy)
    else:
        per_gpu = score.rserve.times(share) if score.rserve else None
        orders = {
            "performance": score.rserve,
            "per-gpu": per_gpu,
            "rlocal": score.rlocal,
            "rgemm": score.rgemm,
        }
        yield "", _Entry(result, orders[by], row, energy)


def _score_columns(by: str) -> list[Column]:
    columns = [
        Column("rserve_tflop_per_s", "Rserve", "TFLOP/s"),
        Column("rlocal_tflop_per_s", "Rlocal", "TFLOP/s"),
        Column("rgemm_tflop_per_s", "Rgemm", "TFLOP/s"),
        Column("efficiency_gflop_per_j", "Efficiency", "GFLOP/J"),
        Column("mean_w", "Power" if by == "energy" else "", "W"),
        Column("rserve_per_gpu_tflop_per_s", "Rserve/GPU", "TFLOP/s"),
        Column("rlocal_per_gpu_tflop_per_s", "Rlocal/GPU", "TFLOP/s"),
        Column("official"),
        Column("class"),
    ]
    columns.insert({"performance": 1, "rlocal": 2, "rgemm": 3, "energy": 4, "per-gpu": 6}[by], _SPREAD)
    return columns


def _simulated(simulation: str) -> str:
    return f"SIMULATED ({simulation}), no measurement: " if simulation else ""


def _no_energy(scope: str) -> str:
    return f"no {scope} energy was measured" if scope else "no energy was measured"


def _by_score(scored: list[tuple[Result, Score | None]], by: str, scope: str, left: list[Row]) -> list[Table]:
    lists = defaultdict(list)
    for result, score in scored:
        entries = [] if score is None else list(_score_entries(result, score, by))
        entries = [(own, entry) for own, entry in entries if by != "energy" or scope in ("", own)]
        for own, entry in entries:
            bits = result.score.integer("precision_bits") or 0
            kind = (result.simulation, not result.official, result.score_class)
            lists[kind, -result.ruleset, bits != 16, bits, own].append(entry)
        if not entries:
            reason = _no_energy(scope) + " in all three Server tests" if score else "it has no score"
            why = "" if score else some(result.unofficial_reasons, 2, "; ")
            left.append(describe_system(result) | {"remark": _remark(reason, why, result.shortfall)})
    order = {"performance": "Rserve", "per-gpu": "Rserve per GPU"}.get(by, by.capitalize())
    tables = []
    for ((simulation, unofficial, score_class), ruleset, _, bits, own), members in sorted(lists.items()):
        title = _simulated(simulation) + f"{'Unofficial' if unofficial else 'Official'} results, "
        title += "" if score_class == "full" else f"{score_class} class, "
        title += f"{bits}-bit, ruleset {-ruleset}"
        title += f", by efficiency ({own})" if own else f", by {order}"
        tables.append(_table(title, _score_columns(by), members, own or scope, by))
    return tables


def _test_entries(result: Result, test: Test, by: str) -> Iterator[tuple[str, _Entry]]:
    rate, flops, tail = figures.samples_per_s(test), figures.tflop_per_s(test), None
    if rate is None:
        return
    if test.workload.scenario != "offline":
        tail = figures.percentile_ms(test, 99)
    share = 1 / result.devices(test)
    spoken = test.runs if "tensor_parallel" in test.settings else ()
    tokens = [(run.stored / "tokens").record("tokens_per_s").number("tokens_per_s") or 0 for run in spoken]
    given = test.workload.scenario == "server" and not test.runs[0].searched
    row = describe_system(result) | {
        "test": test.index + 1,
        "runs": len(test.runs),
        "backend": test.settings.text("backend"),
        "precision": test.settings.text("precision") if test.workload.precision_bits else None,
        "precision_bits": test.workload.precision_bits or None,
        "batch": test.settings.integer("batch"),
        "tensor_parallel": test.settings.integer("tensor_parallel"),
        "concurrency": test.settings.integer("concurrency"),
        "sweep": test.sweep or None,
        "samples_per_s": rate.value,
        "samples_per_s_per_gpu": rate.value * share,
        "tokens_per_s": sum(tokens) / len(test.runs) or None,
        "tflop_per_s": value_of(flops),
        "p99_ms": value_of(tail),
        "remark": _remark("its rate was set, not searched for" if given else "", result.shortfall),
    }
    if test.is_of_outside_servers:
        row |= _outside_system(test) | {"samples_per_s_per_gpu": None}
    per_joule = {scope: figures.samples_per_j(test, scope) for scope in test.scopes}
    energy: dict[str, Row] = {
        scope: {"samples_per_j": value_of(figure), "mean_w": figures.mean_w(test, scope)}
        for scope, figure in per_joule.items()
    }
    per_gpu = None if test.is_of_outside_servers else rate.times(share)
    orders = {"performance": rate, "per-gpu": per_gpu, "latency": tail}
    for scope, figure in (per_joule if by == "energy" else {"": orders[by]}).items():
        if figure:
            yield scope, _Entry(result, figure, row, energy)


def _test_columns(by: str) -> list[Column]:
    columns = [
        Column("samples_per_s", "Throughput", "samples/s"),
        Column("samples_per_s_per_gpu", "Per GPU", "samples/s"),
        Column("tokens_per_s", "Output", "tokens/s"),
        Column("tflop_per_s", "Rate", "TFLOP/s"),
        Column("p99_ms", "p99", "ms"),
        Column("samples_per_j", "Efficiency", "samples/J"),
        Column("mean_w", "Power", "W"),
    ]
    columns.insert({"performance": 1, "per-gpu": 2, "latency": 5, "energy": 6}[by], _SPREAD)
    how = [Column("precision", "Prec."), Column("batch", "Batch"), Column("sweep", "Best of sweep")]
    how += map(Column, ("test", "runs", "backend", "tensor_parallel", "concurrency"))
    return [*how, *columns]


def _best_entries(result: Result, selector: str, by: str, scope: str) -> dict[tuple[str, int, str], _Entry]:
    """Of a sweep over batches or rates, the best valid test stands for the file."""
    sign = -1 if by == "latency" else 1
    best: dict[tuple[str, int, str], _Entry] = {}
    for test in result.tests:
        if test.valid and selects(selector, test.settings):
            for own, entry in _test_entries(result, test, by):
                if by != "energy" or scope in ("", own):
                    key = (str(test.workload), result.ruleset, own)
                    rivals = (best.get(key, entry), entry)
                    best[key] = max(rivals, key=lambda rival: value_of(rival.figure, sign) or 0)
    return best


def _why_not_listed(result: Result, selector: str, by: str, scope: str) -> str:
    tests = [test for test in result.tests if selects(selector, test.settings)]
    if not tests:
        return "it has no such test"
    if by == "per-gpu" and all(test.is_of_outside_servers for test in tests):
        return "the GPUs of outside servers are not known"
    if any(test.valid for test in tests):
        return _no_energy(scope) if by == "energy" else "Offline has no latency to rank by"
    run = next(run for run in tests[0].runs if not run.valid)
    return f"test {run.label} is INVALID: {some(run.stored.texts('reasons'), 1)}"


def _selectors(results: list[Result]) -> str:
    works = Counter(f"{own.workload.model},{own.workload.scenario}" for one in results for own in one.tests)
    return some([work for work, _ in works.most_common()], 8, " | ") or "none"


def _by_test(
    results: list[Result], selector: str, by: str, scope: str, left: list[Row], report: Report
) -> None:
    if not any(selects(selector, test.settings) for result in results for test in result.tests):
        problem = f"no file has a test that fits --test {selector} (they have: {_selectors(results)})"
        raise InputError(*map(str, report.refused), problem)
    lists = defaultdict(list)

    def enter(result: Result) -> None:
        entries = _best_entries(result, selector, by, scope)
        for key, entry in entries.items():
            lists[result.simulation, key].append(entry)
        if not entries:
            reason = _why_not_listed(result, selector, by, scope)
            left.append(describe_system(result) | {"remark": _remark(reason, result.shortfall)})

    each_usable(enter, results, report.refused)
    order = {"performance": "throughput", "per-gpu": "throughput per GPU", "latency": "p99 latency"}
    for (simulation, (workload, ruleset, own)), members in sorted(lists.items()):
        title = f"{workload}, ruleset {ruleset}, by {f'efficiency ({own})' if own else order[by]}"
        report.tables.append(
            _table(_simulated(simulation) + title, _test_columns(by), members, own or scope, by)
        )


def rank(
    sources: Sources, by: str = "performance", test: str | None = None, scope: str = "", cores: int = 1
) -> Report:
    """One table for each list, and then one of the files that have no place in any."""
    if by not in ORDERS:
        raise InputError(f"cannot rank by '{by}' (choices: {', '.join(ORDERS)})")
    if by == "latency" and test is None:
        raise InputError("--by latency needs --test, as in --test resnet50,single-stream")
    if by in ("rlocal", "rgemm") and test is not None:
        raise InputError(f"--by {by} ranks on the score, so it does not go with --test")
    readable, refused = read_all(sources, cores=cores)
    scored = each_usable(lambda result: (result, checked_score(result)), readable, refused)
    require_any(scored, refused)
    results = [result for result, _ in scored]
    known = sorted({own for result in results for run in result.runs for own in run.energy_j})
    if scope and scope not in known:
        raise InputError(
            f"no file has energy of the scope '{scope}' (they have: {', '.join(known) or 'none'})"
        )
    report = Report([], refused=refused)
    left: list[Row] = []
    if test is not None:
        _by_test(results, test, by, scope, left, report)
    else:
        report.tables += _by_score(scored, by, scope, left)
        if unscored := [result for result, score in scored if score is None and result.tests]:
            report.notes.append(f"Files without a score rank on one workload: --test {_selectors(unscored)}")
    if left:
        report.tables.append(Table("Not ranked", [*_SYSTEM, Column("file", "File"), _REMARK], left))
    report.notes.append("These are not MLPerf results.")
    return report
