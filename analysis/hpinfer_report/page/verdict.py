"""The top of the page: what the executable concluded."""

from collections import Counter
from dataclasses import dataclass

from .. import figures
from ..curves.points import skipped_points
from ..layout import layout_of
from ..records import Record
from ..result import Result, Run, Test
from ..subjects import Subject
from ..tables import Column, Row, Table
from ..terms import read_terms, terms_table
from ..text import number, plural, shortened, some
from ..workload import placement_of, scenario_of

_MOST_PARTS, _MOST_RUNS = 40, 300
_OUTCOMES = ("FAIL", "WARN", "NOT CHECKED", "PASS")
_TONES = {"PASS": "good", "WARN": "warn", "INCOMPLETE": "warn", "FAIL": "bad"}
_REMARK = Column("remark", "Remark", style="remark")


@dataclass(frozen=True)
class Verdict:
    name: str
    facts: list[str]
    badges: list[tuple[str, str]]  # each with its tone
    remarks: list[str]
    exclude: str
    findings: list[Table]
    scores: list[tuple[str, str, str]]  # name, value and unit
    tables: list[Table]


def _badges(result: Result) -> list[tuple[str, str]]:
    badges = [(result.shortfall.replace("partial result", "PARTIAL"), "warn")] if result.shortfall else []
    if result.simulation:
        badges.append((f"SIMULATED: {result.simulation}, no measurement", "bad"))
    if result.acceptance:
        badges.append((f"Acceptance: {result.acceptance}", _TONES.get(result.acceptance, "warn")))
    valid = [run.valid for run in result.runs] + [probe.valid for probe in result.probes]
    if not all(valid):
        badges.append((f"{valid.count(False):,} of {plural(len(valid), 'run')} INVALID", "bad"))
    elif valid:
        badges.append((f"{len(valid):,} of {plural(len(valid), 'run')} VALID", "good"))
    return badges + _standing(result)


def _judgement(result: Result, name: str, score_class: str, official: bool) -> list[tuple[str, str]]:
    size = [] if score_class == "full" else [(f"{name}{score_class.capitalize()} class", "plain")]
    verdict = (
        (f"{name}OFFICIAL, ruleset {result.ruleset}", "good") if official else (f"{name}UNOFFICIAL", "plain")
    )
    return [*size, verdict]


def _standing(result: Result) -> list[tuple[str, str]]:
    if not result.span:
        return _judgement(result, "", result.score_class, result.official)
    of_rserve = (
        [] if result.has_only_rspan else _judgement(result, "Rserve: ", result.score_class, result.official)
    )
    return of_rserve + _judgement(
        result, "Rspan: ", result.span.text("class"), bool(result.span.get("official"))
    )


def _remarks(result: Result) -> list[str]:
    remarks = [f"Incomplete: {gap}" for gap in (result.stored / "acceptance").texts("gaps")]
    if result.shortfall:
        remarks.insert(
            0, "The job ended before its plan did, so this report covers only the runs that finished."
        )
    if result.skipped:
        remarks.append(skipped_points(result))
    if not result.score:
        remarks.append(
            "There is no score: that takes the six tests of official.toml or small.toml, "
            "or a valid run of official-span.toml or small-span.toml."
        )
    elif not result.official and not result.has_only_rspan:
        remarks.append(f"Unofficial: {'; '.join(result.unofficial_reasons)}.")
    if result.span_reasons:
        remarks.append(f"Rspan is unofficial: {'; '.join(result.span_reasons)}.")
    return remarks


def _part_row(part: Record) -> Row:
    rank, peer = part.integer("rank"), part.integer("peer_rank")
    other_end = "" if peer is None else f" to {part.text('peer_host')}, rank {peer}"
    cause = part.text("cause") and f". Likely cause: {part.text('cause')}"
    return {
        "host": part.text("host") or "the whole system",
        "rank": str(rank) if rank is not None and rank >= 0 else None,
        "part": part.text("part") + other_end,
        "uuid": part.text("device_uuid"),
        "bus": part.text("pci_bus_id"),
        "check": part.text("check"),
        "remark": part.text("reason") + cause,
    }


def _parts(result: Result, name: str) -> Table:
    headings = {
        "host": "Host",
        "rank": "Rank",
        "part": "Part",
        "uuid": "GPU",
        "bus": "PCI bus",
        "check": "Check",
    }
    columns = [*(Column(*own) for own in headings.items()), _REMARK]
    rows = [_part_row(part) for part in (result.stored / "acceptance" / name).table().rows()]
    return Table(name.capitalize(), columns, rows).first(_MOST_PARTS, f"export --table {name} has all")


def _checks(result: Result) -> Table:
    counts: dict[str, Counter[str]] = {}
    details: dict[str, dict[str, str]] = {}
    for own in (result.stored / "acceptance/checks").table("check", "outcome", "detail", "host").rows():
        counts.setdefault(own.text("check"), Counter())[own.text("outcome")] += 1
        details.setdefault(own.text("check"), {}).setdefault(own.text("outcome"), own.text("detail"))
    rows: list[Row] = []
    for check, nodes in counts.items():
        worst = next((outcome for outcome in _OUTCOMES if nodes[outcome]), "")
        share = f"{nodes[worst]:,} of {nodes.total():,}"
        rows.append({"check": check, "outcome": worst, "nodes": share, "detail": details[check].get(worst)})
    rows.sort(key=lambda row: (*_OUTCOMES, "").index(str(row["outcome"])))
    headings = {
        "check": "Check",
        "outcome": "Worst outcome",
        "nodes": "On nodes",
        "detail": "The first of them",
    }
    return Table("Checks", [Column(*own) for own in headings.items()], rows)


def _scores(result: Result) -> list[tuple[str, str, str]]:
    score, span = result.score, result.span
    of_rserve = [
        *(
            (name, score.number(f"{name.lower()}_tflop_per_s"), "TFLOP/s")
            for name in ("Rserve", "Rlocal", "Rgemm")
        ),
        (f"Efficiency, {score.text('efficiency_scope')}", score.number("efficiency_gflop_per_j"), "GFLOP/J"),
    ]
    of_rspan = [
        ("Rspan", score.number("rspan_tflop_per_s"), "TFLOP/s"),
        ("Rspan's output", span.number("tokens_per_s"), "tokens/s"),
        (f"Rspan's efficiency, {span.text('energy_scope')}", span.number("tokens_per_kwh"), "tokens/kWh"),
    ]
    scores = [*of_rspan, *of_rserve] if result.has_only_rspan else [*of_rserve, *of_rspan]
    return [(name, number(value), unit) for name, value, unit in scores if value]


def _span_test(result: Result) -> Table:
    span = result.span
    row: Row = {**span, "test": str((span.integer("test_index") or 0) + 1), "layout": layout_of(span).short}
    columns = [
        *(Column(key, key.capitalize()) for key in ("test", "model", "layout")),
        Column("expert_group_nodes", "Experts span", "nodes"),
        Column("limited_by", "Limit"),
    ]
    return Table(f"The test of Rspan, {span.text('precision_bits')}-bit", columns, [row] if span else [])


def _score_parts(result: Result) -> Table:
    columns = [
        Column("model", "Model"),
        Column("server_tflop_per_s", "Server", "TFLOP/s"),
        Column("server_limited_by", "Limit"),
        Column("server_gflop_per_j", "Efficiency", "GFLOP/J"),
        Column("server_tokens_per_kwh", "Output", "tokens/kWh"),
        Column("local_tflop_per_s", "Local", "TFLOP/s"),
        Column("local_limited_by", "Limit"),
    ]
    title = f"Parts of the score, {result.score.text('precision_bits')}-bit"
    scope, tests = result.score.text("efficiency_scope"), {test.index: test for test in result.tests}
    rows: list[Row] = list(map(dict, result.score_parts))
    for row, part in zip(rows, result.score_parts, strict=True):
        if (index := part.integer("server_test_index")) in tests:
            row["server_tokens_per_kwh"] = figures.value_of(figures.tokens_per_kwh(tests[index], scope))
    return Table(title + (", single node" if result.nodes == 1 else ""), columns, rows)


def _replay(facts: Record) -> list[str]:
    """How far the output check went where the host had to follow the device's picks of experts."""
    if "replay_picks" not in facts:
        return []
    replayed, answers, differing, picks = (
        f"{facts.integer(f'replay_{name}') or 0:,}"
        for name in ("replayed_answers", "check_answers", "differing_picks", "picks")
    )
    error, limit = (
        number(facts.number(f"replay_{name}") or 0) for name in ("pick_error", "pick_error_limit")
    )
    return [
        f"The host replayed {replayed} of {answers} check answers, "
        f"and differed in {differing} of {picks} picks (error {error}, limit {limit})."
    ]


def _run_row(test: Test, run: Run, scope: str) -> Row:
    facts, settings = run.facts, run.settings
    server = settings.text("scenario") == "server"
    tails = [
        f"p99 {name.upper()} {number(tail)} ms" + (f" (bound {bound:,.10g} ms)." if server and bound else ".")
        for name in ("ttft", "tpot")
        for tail, bound in [(facts.number(f"{name}_p99_ms"), settings.number(f"{name}_bound_ms"))]
        if tail
    ]
    if tokens := facts.number("tokens_per_s"):
        efficiency = f", {number(own)} tokens/kWh" if (own := run.tokens_per_kwh(scope)) else ""
        tails.insert(0, f"{number(tokens)} tokens/s{efficiency}.")
    if gap := facts.number("token_gap_p99_ms"):
        tails.append(f"p99 token gap {number(gap)} ms.")
    if (met_share := facts.number("goodput_met_share")) is not None:
        goodput = number(facts.number("goodput_requests_per_s") or 0)
        tails.append(f"{met_share:.1%} met the bounds, a goodput of {goodput} requests/s.")
    if ending := figures.early_ending(Test((run,))):
        tails.append(f"{ending.capitalize()}.")
    for count in (1, 5):
        if (share := facts.number(f"accuracy_top{count}")) is not None:
            tails.append(f"Top-{count} {100 * share:.3f}%.")
    if facts.get("endpoint_checked") is False:
        tails.append("The answers were NOT CHECKED.")
    has_precision = settings.text("model") != "delay" and settings.text("precision") != "auto"
    why = facts.text("limit_sentence") if run.valid else some(run.stored.texts("reasons"), 3, "; ")
    return {
        "test": run.label,
        "model": shortened(settings.text("model"), 36),
        "scenario": scenario_of(settings),
        "placement": placement_of(settings),
        "precision": settings.text("precision") if has_precision else None,
        "batch": settings.integer("batch"),
        "sweep": test.sweep or None,
        "samples_per_s": run.samples_per_s or None,
        "tflop_per_s": run.tflop_per_s,
        "p99_ms": facts.number("latency_p99_ms"),
        "bound_ms": settings.number("latency_bound_ms") if server else None,
        "per_sample_j": run.per_sample_j(scope),
        "verdict": "VALID" if run.valid else "INVALID",
        "remark": " ".join([*tails, *_replay(facts), why]),
    }


def _runs(result: Result) -> Table:
    scope = next((scope for run in result.runs for scope in run.energy_j), "")
    columns = [
        *(Column(key, key.capitalize()) for key in ("test", "model", "scenario", "placement")),
        Column("precision", "Prec."),
        Column("batch", "Batch"),
        Column("sweep", "Sweep"),
        Column("samples_per_s", "Throughput", "samples/s"),
        Column("tflop_per_s", "Rate", "TFLOP/s"),
        Column("p99_ms", "p99", "ms"),
        Column("bound_ms", "Bound", "ms"),
        Column("per_sample_j", "Energy", "J/sample"),
        Column("verdict", "Verdict"),
        _REMARK,
    ]
    notes = [f"Energy is that of the scope {scope}."] if scope else []
    table = Table(
        "Tests", columns, [_run_row(test, run, scope) for test in result.tests for run in test.runs], notes
    )
    return table.first(_MOST_RUNS, "export has all")


def _wrong_probes(result: Result) -> Table:
    rows: list[Row] = [
        {"probe": probe.kind, "verdict": "INVALID", "remark": some(probe.stored.texts("reasons"), 3, "; ")}
        for probe in result.probes
        if not probe.valid
    ]
    return Table(
        "Probes that failed", [Column("probe", "Probe"), Column("verdict", "Verdict"), _REMARK], rows
    )


def verdict_of(subject: Subject) -> Verdict:
    result = subject.result
    facts = [result.label("site"), result.size, result.device, result.label("interconnect", "network")]
    if result.is_of_outside_servers:
        facts = [result.label("site"), result.tests[0].servers, f"clients: {result.size}"]
    started = result.job.text("start_utc")[:16].replace("T", " ")
    findings = [_parts(result, "suspects"), _parts(result, "warnings"), _wrong_probes(result)]
    tables = [
        terms_table(read_terms(result)),
        _score_parts(result),
        _span_test(result),
        _runs(result),
        _checks(result),
    ]
    return Verdict(
        name=subject.name,
        facts=[fact for fact in (*facts, started and f"{started} UTC") if fact],
        badges=_badges(result),
        remarks=_remarks(result),
        exclude=(result.stored / "acceptance").record("exclude").text("exclude"),
        findings=[table for table in findings if table.rows],
        scores=_scores(result),
        tables=[table for table in tables if table.rows],
    )
