"""What one result concluded, node by node. Nodes go by name, since each job numbers them anew."""

import hashlib
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from ..probes import PAIR_FIGURES
from ..records import Record
from ..result import Result
from ..terms import FAIL, OUTCOMES, TOLERANCES, WARN, Term, is_floor, read_terms, records_terms
from .checks import Check, check_named, check_of_term
from .plan import read_plan, seconds_by_work

SYSTEM = ""  # in place of a node's name


class Item(NamedTuple):
    """A check or a term, on one node or on the whole system."""

    node: str
    name: str
    is_term: bool = False

    @property
    def check(self) -> Check:
        return check_of_term(self.name) if self.is_term else check_named(self.name)


@dataclass(frozen=True)
class Entry:
    """How an item came out."""

    outcome: str
    source: int  # the number of the result that says so
    required: bool = False
    detail: str = ""
    measured: float | None = None


class Slot(NamedTuple):
    """A rank's place, which is the same in every job."""

    node: str
    local_rank: int


@dataclass(frozen=True, eq=False)
class Finding:
    """A suspect or a warning."""

    row: Record
    outcome: str
    source: int
    ends: tuple[Slot, ...]  # none for the whole system, and two for one link
    items: frozenset[Item]  # all that must pass to clear it

    @property
    def nodes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(end.node for end in self.ends))

    @property
    def is_of_the_network(self) -> bool:
        return self.row.text("part") in ("link", "port") or any(
            item.check.subject == "network" for item in self.items
        )


def severity(outcome: str) -> int:
    return OUTCOMES.index(outcome) if outcome in OUTCOMES else 0


def sha256_of(file: Path) -> str:
    digest = hashlib.sha256()
    with file.open("rb") as stream:
        while block := stream.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


class Judgement:
    def __init__(self, result: Result, number: int) -> None:
        self.result = result
        self.number = number  # from 1, in the order of time
        self.sha256 = sha256_of(result.file)
        self.stored = result.stored / "acceptance"
        self.settings = (self.stored / "settings").record()
        self.terms: dict[str, Term] = {term.key: term for term in read_terms(result)}
        self.records_terms = records_terms(result)
        self.ranks = list(result.rank_info.rows())
        hosts = {rank.integer("node"): rank.text("host") for rank in self.ranks}
        namesakes = Counter(hosts.values())
        self.has_namesakes = len(namesakes) < len(hosts)
        self._names = {
            node: host if host and namesakes[host] == 1 else f"{host} (node {node})"
            for node, host in hosts.items()
        }
        self.slots = [Slot(self._node_of(rank), rank.integer("local_rank") or 0) for rank in self.ranks]
        self.nodes: dict[str, list[Record]] = {name: [] for name in self._names.values()}
        for slot, rank in zip(self.slots, self.ranks, strict=True):
            self.nodes[slot.node].append(rank)
        self.plan = read_plan(result)
        self.seconds = seconds_by_work([own for at, own in enumerate(self.plan) if at not in result.skipped])
        self.entries = self._read_entries()
        self.findings = [
            self._finding(row, outcome)
            for table, outcome in (("suspects", FAIL), ("warnings", WARN))
            for row in (self.stored / table).table().rows()
        ]
        ports = (result.stored / "health/ports").table().rows()
        self.ports = [(self.slots[port.integer("rank") or 0].node, port) for port in ports]

    def __str__(self) -> str:
        return f"result {self.number}"

    def _node_of(self, row: Record) -> str:
        return self._names[row.integer("node")]

    def limit(self, key: str) -> float | None:
        """The value of a key of [accept], given or by default."""
        return self.terms[key].required if key in self.terms else self.settings.number(key)

    @cached_property
    def baseline(self) -> str:
        """What identifies it: its digest or, in older files, its path."""
        digests = (self.result.stored / "input_digests").table().named("kind", "baseline").texts("digest")
        return digests[0] if digests else self.settings.text("baseline")

    def _term_entry(self, key: str, outcome: str, measured: float | None) -> Entry:
        return Entry(outcome, self.number, key not in TOLERANCES, measured=measured)

    def _read_entries(self) -> dict[Item, Entry]:
        """Every check and term on every node, and every term over the whole job."""
        entries = {
            Item(self._node_of(row), row.text("check")): Entry(
                row.text("outcome"), self.number, bool(row.get("required")), row.text("detail")
            )
            for row in (self.stored / "checks").table().rows()
        }
        for row in (self.stored / "node_terms").table().rows():
            entry = self._term_entry(row.text("key"), row.text("outcome"), row.number("measured"))
            entries[Item(self._node_of(row), row.text("key"), True)] = entry
        for key, term in self.terms.items() if self.records_terms else ():
            entries[Item(SYSTEM, key, True)] = self._term_entry(key, term.outcome, term.measured)
        return entries

    @cached_property
    def account(self) -> dict[Item, Entry]:
        """`entries`, less those that only sum up others."""
        worst_on_a_node: dict[str, int] = defaultdict(lambda: -1)
        for item, entry in self.entries.items():
            if item.is_term and item.node != SYSTEM:
                worst_on_a_node[item.name] = max(worst_on_a_node[item.name], severity(entry.outcome))

        def sums_up(item: Item, entry: Entry) -> bool:
            if item.node == SYSTEM:
                return severity(entry.outcome) <= worst_on_a_node[item.name]
            return self.records_terms and item.name == "floors"

        return {item: entry for item, entry in self.entries.items() if not sums_up(item, entry)}

    @cached_property
    def _troubles(self) -> dict[str, list[Item]]:
        troubles = defaultdict(list)
        for item, entry in self.account.items():
            if entry.outcome in (WARN, FAIL):
                troubles[item.node].append(item)
        return troubles

    def _items_of(self, row: Record, outcome: str, nodes: set[str]) -> set[Item]:
        """A row may join several findings but names only the first one's check. Then it owns all it could."""
        check, several = row.text("check"), "; " in row.text("reason")
        places = nodes or set(self.nodes)
        items = {Item(node, check) for node in places} & self.account.keys()
        if outcome == FAIL and (several or check == "floors"):
            troubles = (item for node in nodes or [SYSTEM] for item in self._troubles[node])
            items |= {item for item in troubles if item.is_term and is_floor(item.name)}
        if several:
            checks = [
                item
                for node in places
                for item in self._troubles[node]
                if not item.is_term and severity(self.account[item].outcome) >= severity(outcome)
            ]
            # A finding of the whole system marks every node.
            counts = Counter(item.name for item in checks)
            items |= {item for item in checks if nodes or counts[item.name] == len(places)}
        return items

    def _finding(self, row: Record, outcome: str) -> Finding:
        ranks = (row.integer("rank"), row.integer("peer_rank"))
        ends = tuple(self.slots[rank] for rank in ranks if rank is not None and rank >= 0)
        items = self._items_of(row, outcome, {end.node for end in ends})
        return Finding(row, outcome, self.number, ends, frozenset(items))

    @cached_property
    def findings_by_item(self) -> dict[Item, list[Finding]]:
        findings = defaultdict(list)
        for finding in self.findings:
            for item in finding.items:
                findings[item].append(finding)
        return dict(findings)

    @cached_property
    def _failing_nodes(self) -> Counter[str]:
        failed = (item for item, entry in self.account.items() if entry.outcome == FAIL)
        return Counter(item.name for item in failed if not item.is_term)

    def is_of_the_system(self, item: Item) -> bool:
        """Whether what was found cannot be put down to the item's node."""
        if item.node == SYSTEM:
            return True
        if findings := self.findings_by_item.get(item):
            return any(not finding.ends for finding in findings)
        # A system's figure that a failed part explains has no row of its own, but it marks every node.
        return not item.is_term and self._failing_nodes[item.name] == len(self.nodes)

    @cached_property
    def _links(self) -> list[tuple[str, str, Slot, Slot]]:
        links = []
        for probe in self.result.probes:
            route = probe.stored.record("transport_route").text("transport_route")
            for row in probe.rows.rows() if probe.kind == "links" else ():
                sender, receiver = row.integer("rank"), row.integer("peer")
                if sender is not None and receiver is not None and sender >= 0:
                    links.append((row.text("figure"), route, self.slots[sender], self.slots[receiver]))
        return links

    @cached_property
    def link_figures(self) -> dict[str, set[str]]:
        """By node: what the links probe measured there, and over which route."""
        figures: dict[str, set[str]] = {node: set() for node in self.nodes}
        for figure, route, *ends in self._links:
            for end in ends:
                figures[end.node].add(f"{figure} over {route}")
        return figures

    @cached_property
    def linked_pairs(self) -> set[frozenset[Slot]]:
        return {frozenset(ends) for figure, _, *ends in self._links if figure in PAIR_FIGURES}
