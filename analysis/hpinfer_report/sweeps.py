"""Finds, in the results of several job sizes, the tests that form a scaling curve."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from . import figures
from .estimate import Estimate
from .records import Columns, mean_of
from .result import Result, Test

STAGES = (
    *("send_lag", "ingest", "preprocess", "pack", "transfer", "queue", "copy_in", "compute", "return"),
    *("request_response", "unpack"),
)
STEP_PARTS = ("compute", "waiting", "latency", "wire")


@dataclass(frozen=True)
class Point:
    result: Result
    test: Test
    rate: Estimate  # samples/s

    @property
    def ranks(self) -> int:
        return self.result.ranks

    @cached_property
    def _traffic(self) -> Columns:
        return (self.test.runs[-1].stored / "traffic").table()

    def traffic(self, kind: str, column: str) -> float | None:
        """The mean over the ranks."""
        return mean_of(self._traffic.named("kind", kind)[column])


@dataclass(frozen=True)
class Sweep:
    title: str
    strong: bool  # one copy of a model over all ranks, as against more copies
    points: list[Point]  # by size

    @property
    def placement(self) -> str:
        return self.points[0].test.workload.placement

    @property
    def baseline(self) -> Point:
        """One node uses no network, so requests that travel are measured against two."""
        networked = [point for point in self.points if point.result.nodes > 1]
        travels = self.placement != "local" and not self.strong
        return networked[0] if networked and travels else self.points[0]


def _kinds(result: Result, test: Test) -> list[tuple[bool, str]]:
    """A curve of strong scaling takes the fastest layout at each size."""
    weak = (False, f", {test.layout}" if test.layout.ranks > 1 else "")
    has_one_copy = "tensor_parallel" in test.settings and test.layout.ranks == result.ranks
    return [weak, (True, "")] if has_one_copy else [weak]


def find_sweeps(results: Sequence[Result]) -> tuple[list[Sweep], list[str]]:
    """The curves with two sizes or more, and what was left out of them."""
    curves: dict[tuple[str, int, str, bool], dict[int, Point]] = defaultdict(dict)
    notes = [f"{result.file} is a {result.shortfall}." for result in results if result.shortfall]
    for result in results:
        for test in result.tests:
            rate = figures.samples_per_s(test) if test.valid else None
            if rate is None or test.rate_is_given:
                why = "is INVALID" if rate is None else "ran at a set rate"
                notes.append(f"Left out: test {test.title} of {result.file} {why}.")
                continue
            load = f", load {share:g}" if (share := test.settings.number("load")) else ""
            for strong, split in _kinds(result, test):
                device = test.servers if test.is_of_outside_servers else result.device
                work, how = test.workload, f"{load}{split}, on {device}, ruleset {result.ruleset}"
                by_size = curves[f"{work.at_any_load}{how}", work.users, f"{work}{how}", strong]
                if result.ranks not in by_size or rate.value > by_size[result.ranks].rate.value:
                    by_size[result.ranks] = Point(result, test, rate)
    sweeps = [
        Sweep(title, strong, [points[size] for size in sorted(points)])
        for (_, _, title, strong), points in sorted(curves.items())
        if len(points) > 1
    ]
    return sweeps, notes
