"""Lists in the style of the TOP500 and the Green500, by the scores or by one workload."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from . import figures
from .errors import InputError
from .figures import value_of
from .files import Sources, each_usable, read_all, require_any
from .layout import LAYOUT_KEYS
from .lists import (
    REMARK,
    SPREAD,
    SYSTEM,
    Entry,
    check_scope,
    describe_system,
    list_table,
    outside_system,
    remark,
    simulated,
    unofficial_remark,
)
from .report import Report
from .result import Result, Test
from .score import Score, checked_score
from .score_rules import RULESET
from .span import checked_span
from .span_ranking import SPAN_ORDERS, span_entries, span_lists
from .tables import Column, Row, Table
from .text import some
from .workload import selects

ORDERS = ("performance", "energy", "per-gpu", "rlocal", "rgemm", "latency", "rspan")


def _score_entries(result: Result, score: Score, by: str) -> Iterator[tuple[str, Entry]]:
    share = 1 / result.devices()
    unchecked = "" if result.ruleset == RULESET else "as stored: this version cannot recompute its ruleset"
    reasons = "" if result.official else unofficial_remark(result.unofficial_reasons)
    row = describe_system(result) | {
        "official": result.official,
        "class": result.score_class,
        "precision_bits": result.score.integer("precision_bits"),
        "rserve_tflop_per_s": value_of(score.rserve),
        "rlocal_tflop_per_s": value_of(score.rlocal),
        "rgemm_tflop_per_s": value_of(score.rgemm),
        "rserve_per_gpu_tflop_per_s": value_of(score.rserve, share),
        "rlocal_per_gpu_tflop_per_s": value_of(score.rlocal, share),
        "remark": remark(reasons, result.shortfall, unchecked),
    }
    energy: dict[str, Row] = {
        scope: {"efficiency_gflop_per_j": figure.value, "mean_w": score.mean_w.get(scope)}
        for scope, figure in score.efficiency.items()
    }
    if by == "energy":
        for scope, figure in score.efficiency.items():
            yield scope, Entry(result, figure, row, energy)
    else:
        per_gpu = score.rserve.times(share) if score.rserve else None
        orders = {
            "performance": score.rserve,
            "per-gpu": per_gpu,
            "rlocal": score.rlocal,
            "rgemm": score.rgemm,
        }
        yield "", Entry(result, orders[by], row, energy)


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
    columns.insert({"performance": 1, "rlocal": 2, "rgemm": 3, "energy": 4, "per-gpu": 6}[by], SPREAD)
    return columns


def _no_energy(scope: str) -> str:
    return f"no {scope} energy was measured" if scope else "no energy was measured"


def _why_not_scored(result: Result, score: Score | None, by: str, scope: str) -> tuple[str, str]:
    """The reason, and what the file says about it."""
    if by == "rspan":
        return "it has no Rspan", some(result.span_reasons, 2, "; ")
    if result.has_only_rspan:
        return (_no_energy(scope) if by in SPAN_ORDERS else "it has only Rspan"), ""
    if score:
        return _no_energy(scope) + " in all three Server tests", ""
    return "it has no score", some(result.unofficial_reasons, 2, "; ")


def _by_score(scored: list[tuple[Result, Score | None]], by: str, scope: str, left: list[Row]) -> list[Table]:
    lists = defaultdict(list)
    spanning = []
    for result, score in scored:
        entries = [] if score is None or by == "rspan" else list(_score_entries(result, score, by))
        entries = [(own, entry) for own, entry in entries if by != "energy" or scope in ("", own)]
        for own, entry in entries:
            bits = result.score.integer("precision_bits") or 0
            kind = (result.simulation, not result.official, result.score_class)
            lists[kind, -result.ruleset, bits != 16, bits, own].append(entry)
        span = checked_span(result)
        if span and any(span_entries(result, span, by, scope)):
            spanning.append((result, span))
        elif not entries:
            reasons = _why_not_scored(result, score, by, scope)
            left.append(describe_system(result) | {"remark": remark(*reasons, result.shortfall)})
    order = {"performance": "Rserve", "per-gpu": "Rserve per GPU"}.get(by, by.capitalize())
    tables = []
    for ((simulation, unofficial, score_class), ruleset, _, bits, own), members in sorted(lists.items()):
        title = simulated(simulation) + f"{'Unofficial' if unofficial else 'Official'} results, "
        title += "" if score_class == "full" else f"{score_class} class, "
        title += f"{bits}-bit, ruleset {-ruleset}"
        title += f", by efficiency ({own})" if own else f", by {order}"
        tables.append(list_table(title, _score_columns(by), members, own or scope, by))
    return tables + span_lists(spanning, by, scope)


def _test_entries(result: Result, test: Test, by: str) -> Iterator[tuple[str, Entry]]:
    rate, flops, tail = figures.samples_per_s(test), figures.tflop_per_s(test), None
    if rate is None:
        return
    if test.workload.scenario != "offline":
        tail = figures.percentile_ms(test, 99)
    devices = test.server_gpus if test.is_of_outside_servers else result.devices(test)
    per_gpu = rate.times(1 / devices) if devices else None
    given = test.workload.scenario == "server" and not test.runs[0].searched
    row = describe_system(result) | {
        "test": test.index + 1,
        "runs": len(test.runs),
        "backend": test.settings.text("backend"),
        "precision": test.settings.text("precision") if test.workload.precision_bits else None,
        "precision_bits": test.workload.precision_bits or None,
        "batch": test.settings.integer("batch"),
        **{key: test.settings.integer(key) for key in LAYOUT_KEYS},
        "concurrency": test.settings.integer("concurrency"),
        "sweep": test.sweep or None,
        "samples_per_s": rate.value,
        "samples_per_s_per_gpu": value_of(per_gpu),
        "tokens_per_s": value_of(figures.tokens_per_s(test)),
        "tflop_per_s": value_of(flops),
        "p99_ms": value_of(tail),
        "remark": remark(
            "its rate was set, not searched for" if given else "",
            figures.early_ending(test),
            result.shortfall,
        ),
    }
    if test.workload.users:
        row["tokens_per_s_per_user"] = value_of(figures.tokens_per_s_per_user(test))
        row["ttft_p90_ms"] = figures.fact(test, "ttft_p90_ms")
        row["goodput_requests_per_s"] = value_of(figures.goodput_per_s(test))
    if test.is_of_outside_servers:
        row |= outside_system(test)
    per_joule = {scope: figures.samples_per_j(test, scope) for scope in test.scopes}
    energy: dict[str, Row] = {
        scope: {
            "samples_per_j": value_of(figure),
            "tokens_per_kwh": value_of(figures.tokens_per_kwh(test, scope)),
            "mean_w": figures.mean_w(test, scope),
        }
        for scope, figure in per_joule.items()
    }
    orders = {"performance": rate, "per-gpu": per_gpu, "latency": tail}
    for scope, figure in (per_joule if by == "energy" else {"": orders[by]}).items():
        if figure:
            yield scope, Entry(result, figure, row, energy)


def _test_columns(by: str) -> list[Column]:
    columns = [
        Column("samples_per_s", "Throughput", "samples/s"),
        Column("samples_per_s_per_gpu", "Per GPU", "samples/s"),
        Column("tokens_per_s", "Output", "tokens/s"),
        Column("tflop_per_s", "Rate", "TFLOP/s"),
        Column("p99_ms", "p99", "ms"),
        Column("samples_per_j", "Efficiency", "samples/J"),
        Column("tokens_per_kwh", "Efficiency", "tokens/kWh"),
        Column("mean_w", "Power", "W"),
        Column("tokens_per_s_per_user", "Per user", "tokens/s"),
        Column("ttft_p90_ms", "TTFT p90", "ms"),
        Column("goodput_requests_per_s"),
    ]
    columns.insert({"performance": 1, "per-gpu": 2, "latency": 5, "energy": 6}[by], SPREAD)
    how = [Column("precision", "Prec."), Column("batch", "Batch"), Column("sweep", "Best of sweep")]
    how += map(Column, ("test", "runs", "backend", *LAYOUT_KEYS, "concurrency"))
    return [*how, *columns]


class _ListKey(NamedTuple):
    """What the entries of a list share. The first two put a curve's lists in the order of their users."""

    curve: str
    users: int
    workload: str
    ruleset: int
    scope: str


def _list_key(result: Result, test: Test, scope: str) -> _ListKey:
    work = test.workload
    shorter = ", with answers that ended early" if test.ended_early else ""
    return _ListKey(f"{work.at_any_load}{shorter}", work.users, f"{work}{shorter}", result.ruleset, scope)


def _best_entries(result: Result, selector: str, by: str, scope: str) -> dict[_ListKey, Entry]:
    """Of a sweep over batches or rates, the best valid test stands for the file."""
    sign = -1 if by == "latency" else 1
    best: dict[_ListKey, Entry] = {}
    for test in result.tests:
        if test.valid and selects(selector, test.settings):
            for own, entry in _test_entries(result, test, by):
                if by != "energy" or scope in ("", own):
                    key = _list_key(result, test, own)
                    rivals = (best.get(key, entry), entry)
                    best[key] = max(rivals, key=lambda rival: value_of(rival.figure, sign) or 0)
    return best


def _why_not_listed(result: Result, selector: str, by: str, scope: str) -> str:
    tests = [test for test in result.tests if selects(selector, test.settings)]
    if not tests:
        return "it has no such test"
    if by == "per-gpu" and all(test.is_of_outside_servers and not test.server_gpus for test in tests):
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
            left.append(describe_system(result) | {"remark": remark(reason, result.shortfall)})

    each_usable(enter, results, report.refused)
    order = {"performance": "throughput", "per-gpu": "throughput per GPU", "latency": "p99 latency"}
    for (simulation, (_, _, workload, ruleset, own)), members in sorted(lists.items()):
        title = f"{workload}, ruleset {ruleset}, by {f'efficiency ({own})' if own else order[by]}"
        report.tables.append(
            list_table(simulated(simulation) + title, _test_columns(by), members, own or scope, by)
        )


def rank(
    sources: Sources, by: str = "performance", test: str | None = None, scope: str = "", cores: int = 1
) -> Report:
    """One table for each list, and then one of the files that have no place in any."""
    if by not in ORDERS:
        raise InputError(f"cannot rank by '{by}' (choices: {', '.join(ORDERS)})")
    if by == "latency" and test is None:
        raise InputError("--by latency needs --test, as in --test resnet50,single-stream")
    if by in ("rlocal", "rgemm", "rspan") and test is not None:
        raise InputError(f"--by {by} ranks on the score, so it does not go with --test")
    readable, refused = read_all(sources, cores=cores)
    scored = each_usable(lambda result: (result, checked_score(result)), readable, refused)
    require_any(scored, refused)
    results = [result for result, _ in scored]
    check_scope(scope, results)
    report = Report([], refused=refused)
    left: list[Row] = []
    if test is not None:
        _by_test(results, test, by, scope, left, report)
    else:
        report.tables += _by_score(scored, by, scope, left)
        if unscored := [result for result in results if result.tests and not result.score]:
            report.notes.append(f"Files without a score rank on one workload: --test {_selectors(unscored)}")
    if left:
        report.tables.append(Table("Not ranked", [*SYSTEM, Column("file", "File"), REMARK], left))
    report.notes.append("These are not MLPerf results.")
    return report
