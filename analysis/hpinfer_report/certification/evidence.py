"""The pages behind the signed one: suspects, checks, results and the inventory."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from ..hosts import host_list
from ..tables import Column, Row, Table
from ..terms import FAIL, NOT_RECORDED, OUTCOMES, WARN, terms_table
from ..text import plural
from .checks import check_named
from .commands import Commands
from .inventory import Kind, Part
from .judgement import SYSTEM, Finding, Judgement, Slot
from .plan import name_of
from .standing import Case, Standing


@dataclass(frozen=True)
class Exhibit:
    """One suspect or warning."""

    heading: str
    status: str
    facts: list[tuple[str, str]]


@dataclass(frozen=True)
class Dossier:
    """The exhibits of one node or one pair of nodes, which the same commands test again."""

    exhibits: list[Exhibit]
    commands: list[tuple[str, str]]  # each with its purpose


@dataclass(frozen=True)
class Batch:
    """Parts of one make."""

    heading: str
    make: str
    nodes: dict[str, list[Part]]


@dataclass(frozen=True)
class Evidence:
    dossiers: dict[str, list[Dossier]]  # by heading
    replacements: Table
    tables: list[Table]
    results: dict[str, list[tuple[str, str]]]
    nodes: Table
    batches: list[Batch]


def _table(title: str, headings: dict[str, str], rows: list[Row]) -> Table:
    return Table(title, [Column(*own) for own in headings.items()], rows)


def _device(source: Judgement, end: Slot) -> str:
    rank = next(own for own in source.nodes[end.node] if own.integer("local_rank") == end.local_rank)
    if not rank.text("pci_bus_id"):
        return rank.text("device")
    serial = rank.text("device_serial") or NOT_RECORDED
    return f"{rank.text('device')} at {rank.text('pci_bus_id')}, serial {serial}, {rank.text('device_uuid')}"


def _heading(finding: Finding, source: Judgement, is_joined: bool) -> str:
    row = finding.row
    if not finding.ends:
        heading = (
            "The system as a whole" if finding.source == 1 else f"All {plural(len(source.nodes), 'node')}"
        )
    elif row.text("part") in ("device", "link"):
        ranks = (row.integer("rank"), row.integer("peer_rank"))
        ends = [f"{end.node}, rank {rank}" for end, rank in zip(finding.ends, ranks, strict=False)]
        heading = f"The {row.text('part')} {'between' if len(ends) > 1 else 'of'} {', and '.join(ends)}"
    else:
        heading = f"{'The whole of' if row.text('part') == 'node' else 'A port of'} {finding.nodes[0]}"
    return f"{heading} ({source})" if is_joined else heading


def _test_of(finding: Finding, source: Judgement) -> dict[str, str]:
    index = finding.row.integer("test_index")
    return source.plan[index] if index is not None and 0 <= index < len(source.plan) else {}


def _exhibit(case: Case, standing: Standing) -> Exhibit:
    finding, row = case.finding, case.finding.row
    source = standing.source(finding.source)
    count = row.integer("measurements")
    times = {1: "once", 2: "twice in the same job"}.get(count or 0, f"{count} times" if count else "")
    by = f", by {name_of(test)}" if (test := _test_of(finding, source)) else ""
    facts = [
        ("Device", _device(source, end)) for end in finding.ends if row.text("part") in ("device", "link")
    ]
    facts += [
        ("Check", f"{row.text('check')} ({check_named(row.text('check')).title})"),
        ("Evidence", row.text("reason")),
        ("Measured", f"{times}{by}" if times else NOT_RECORDED),
        ("Likely cause", row.text("cause")),
    ]
    status = finding.outcome
    if case.cleared_by:
        status = "CLEARED"
        facts.append(("Cleared", f"Result {case.cleared_by} passed the same checks, on terms no looser."))
    elif not case.counts:
        status = "NOT COUNTED"
        facts.append(("Not counted", f"The term is for the whole system, and {source} is of a part of it."))
    else:
        facts += [("Not cleared", f"{why[0].upper()}{why[1:]}.") for why in case.obstacles]
    return Exhibit(_heading(finding, source, standing.is_joined), status, [own for own in facts if own[1]])


def _commands(findings: list[Finding], source: Judgement, commands: Commands) -> list[tuple[str, str]]:
    own, of_the_network = findings[0].nodes, any(finding.is_of_the_network for finding in findings)
    nodes = commands.with_partners(own, of_the_network) if own else list(source.nodes)
    tests = {str(test): test for finding in findings if (test := _test_of(finding, source))}
    return [
        *((f"To run {name_of(test)} again", commands.one_test(test, nodes)) for test in tests.values()),
        ("To test it again in full, as after a repair", commands.whole_plan(source, nodes)),
    ]


def _dossiers(cases: list[Case], standing: Standing, commands: Commands) -> list[Dossier]:
    groups = defaultdict(list)
    for case in cases:
        groups[case.finding.source, case.finding.nodes].append(case)
    return [
        Dossier(
            [_exhibit(case, standing) for case in group],
            _commands(still_open, standing.source(source), commands) if still_open else [],
        )
        for (source, _), group in groups.items()
        for still_open in [[case.finding for case in group if case.is_open]]
    ]


def _loose_ends(standing: Standing, commands: Commands) -> list[Dossier]:
    if not (items := standing.loose_ends):
        return []
    places = defaultdict(list)
    for item in items:
        places[item.name, standing.entries[item].outcome].append(item.node)
    exhibits = [
        Exhibit(f"{name}, on {'the whole system' if SYSTEM in own else host_list(own)}", outcome, [])
        for (name, outcome), own in places.items()
    ]
    nodes = list(dict.fromkeys(item.node for item in items))
    of_the_network = any(item.check.subject == "network" for item in items)
    nodes = list(standing.first.nodes) if SYSTEM in nodes else commands.with_partners(nodes, of_the_network)
    purpose = "To test these again, once the causes are put right"
    return [Dossier(exhibits, [(purpose, commands.whole_plan(standing.first, nodes))])]


def _dossiers_by_heading(standing: Standing) -> dict[str, list[Dossier]]:
    cases: dict[str, list[Case]] = {FAIL: [], WARN: [], "": []}
    for case in standing.cases:
        cases[case.finding.outcome if case.is_open else ""].append(case)
    commands = Commands(standing)
    dossiers = {
        "Suspects": _dossiers(cases[FAIL], standing, commands),
        "Other obstacles to a pass" if cases[FAIL] else "Obstacles to a pass": _loose_ends(
            standing, commands
        ),
        "Warnings": _dossiers(cases[WARN], standing, commands),
        "Findings that no longer count": _dossiers(cases[""], standing, commands),
    }
    return {heading: own for heading, own in dossiers.items() if own}


def _replacements(standing: Standing) -> Table:
    rows: list[Row] = [
        {
            "node": change.part.node,
            "part": f"{change.part.kind} {change.part.place}",
            "old": change.old.identity if change.old else "none",
            "new": change.new.identity if change.new else "none, or not known",
            "source": f"result {change.source}",
        }
        for change in standing.inventory.replacements
    ]
    headings = {"node": "Node", "part": "Part", "old": "Old serial number", "new": "New serial number"}
    return _table("Parts that were changed", headings | {"source": "Seen in"}, rows)


def _unchecked(standing: Standing) -> Table:
    nodes = defaultdict(list)
    for item, entry in standing.unchecked.items():
        if not item.is_term:  # the table of terms has those
            nodes[not entry.required, item.name, entry.detail].append(item.node)
    rows: list[Row] = [
        {
            "check": name,
            "required": not optional,
            "nodes": "all" if len(own) == len(standing.first.nodes) else host_list(own),
            "why": detail or NOT_RECORDED,
        }
        for (optional, name, detail), own in sorted(nodes.items(), key=lambda entry: entry[0][:2])
    ]
    headings = {"check": "Check", "required": "Required", "nodes": "Nodes", "why": "Why"}
    return _table("What was not checked", headings, rows)


def _checks(standing: Standing) -> Table:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for item, entry in standing.entries.items():
        if not item.is_term and item.node != SYSTEM:
            counts[item.name][entry.outcome] += 1
    rows: list[Row] = [
        {"check": name, "title": check_named(name).title, **outcomes} for name, outcomes in counts.items()
    ]
    headings = {"check": "Check", "title": "It looks at", **{outcome: outcome for outcome in OUTCOMES}}
    return _table("The number of nodes with each outcome", headings, rows)


def _result_facts(judgement: Judgement) -> list[tuple[str, str]]:
    result = judgement.result
    build, libraries = ((result.stored / name).pairs() for name in ("build", "libraries"))
    start, end = (result.job.text(name)[:19].replace("T", " ") for name in ("start_utc", "end_utc"))
    facts = {
        "File": result.file.name,
        "SHA-256": judgement.sha256,
        "Its own verdict": "; ".join([result.acceptance, *judgement.stored.texts("gaps")]),
        "Ran": f"from {start} to {end} UTC" if end else f"from {start} UTC",
        "On": f"{result.size}: {host_list(judgement.nodes)}",
        "hpinfer": f"{build.get('version', NOT_RECORDED)}, commit {build.get('commit', NOT_RECORDED)}",
        "Libraries": "; ".join(f"{name} {version}" for name, version in libraries.items()),
        "Command": result.stored.record("command").text("command"),
        "Plan": ", ".join(
            f"{test.get('probe') or test.get('model')} for {test.get('duration', '0')} s"
            for index, test in enumerate(judgement.plan)
            if index not in result.skipped
        ),
    }
    return [(name, value or NOT_RECORDED) for name, value in facts.items()]


def _nodes(standing: Standing) -> Table:
    latest = {node: ranks[0] for own in standing.judgements for node, ranks in own.nodes.items()}
    headings = {"cpu_model": "CPU", "kernel": "Kernel", "nvlink_domain": "NVLink domain"}
    alike = defaultdict(list)
    for node, rank in latest.items():
        alike[tuple(map(rank.text, headings))].append(node)
    rows: list[Row] = [
        {"nodes": host_list(nodes), **dict(zip(headings, facts, strict=True))}
        for facts, nodes in alike.items()
    ]
    return _table(plural(len(latest), "node"), {"nodes": "Hosts", **headings}, rows)


def _batches(standing: Standing, kind: Kind, noun: str) -> list[Batch]:
    by_make: dict[str, dict[str, list[Part]]] = defaultdict(lambda: defaultdict(list))
    for part in standing.inventory.of_kind(kind):
        by_make["; ".join(f"{heading} {value}" for heading, value in part.make)][part.node].append(part)
    if not by_make:
        return [Batch(f"No {noun} was recorded", "", {})]
    return [
        Batch(plural(sum(map(len, nodes.values())), noun), make, nodes) for make, nodes in by_make.items()
    ]


def evidence_of(standing: Standing) -> Evidence:
    tables = [terms_table(standing.terms(), "The terms in full"), _unchecked(standing), _checks(standing)]
    return Evidence(
        dossiers=_dossiers_by_heading(standing),
        replacements=_replacements(standing),
        tables=[table for table in tables if table.rows],
        results={f"Result {own.number}": _result_facts(own) for own in standing.judgements},
        nodes=_nodes(standing),
        batches=[*_batches(standing, "GPU", "GPU"), *_batches(standing, "adapter", "network port")],
    )
