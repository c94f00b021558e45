"""One number of users on one layout. Where it ran more than once, each figure is the worst run's."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from ..result import Result, Run, Test
from ..tables import Row
from ..text import number, plural, some

QUEUE_SHARE = 0.25  # of the time in which an answer streams
_QUEUE_GROWTH = 2  # over the curve's least TTFT, which is prefill without a queue
WORST_RUN_NOTE = "Where a point ran more than once, each figure is that of its worst run."


@dataclass(frozen=True)
class Point:
    tests: tuple[Test, ...]
    # Past saturation, TPOT stays good, since the users who do not fit wait for their first token.
    queued: bool = False

    @property
    def users(self) -> int:
        return self.tests[0].workload.users

    @property
    def runs(self) -> list[Run]:
        return [run for test in self.tests for run in test.runs]

    def _worst(self, pick: Callable[[list[float]], float], values: Iterable[float | None]) -> float | None:
        known = [value for value in values if value is not None]
        return pick(known) if len(known) == len(self.runs) else None

    def lowest(self, name: str) -> float | None:
        return self._worst(min, (run.facts.number(name) for run in self.runs))

    def highest(self, name: str) -> float | None:
        return self._worst(max, (run.facts.number(name) for run in self.runs))

    @property
    def tokens_per_s(self) -> float | None:
        return self._worst(min, (run.tokens_per_s for run in self.runs))

    @property
    def speed(self) -> float | None:
        """Tokens/s for each user."""
        return self._worst(min, (run.tokens_per_s_per_user for run in self.runs))

    @property
    def ttft_ms(self) -> float | None:
        return self.highest("ttft_p90_ms")

    def tokens_per_kwh(self, scope: str) -> float | None:
        return self._worst(min, (run.tokens_per_kwh(scope) for run in self.runs))

    def figures(self, devices: int | None, scope: str) -> Row:
        rate = self.tokens_per_s
        return {
            "tokens_per_s": rate,
            "tokens_per_s_per_gpu": rate / devices if rate and devices else None,
            "tokens_per_s_per_user": self.speed,
            "ttft_p90_ms": self.ttft_ms,
            "tokens_per_kwh": self.tokens_per_kwh(scope),
            "mean_input_tokens": self.lowest("mean_input_tokens"),
            "mean_output_tokens": self.lowest("mean_output_tokens"),
            "runs": len(self.runs),
        }

    @property
    def reason(self) -> str:
        """Why it is not valid, in hpinfer's words."""
        return some([reason for run in self.runs for reason in run.stored.texts("reasons")], 1)

    @property
    def fault(self) -> str:
        """Why it counts in no answer and no frontier; empty if it does."""
        if run := next((run for run in self.runs if not run.valid), None):
            return "not steady" if _is_unsteady(run) else f"INVALID ({self.reason})"
        if not (self.speed and self.tokens_per_s):
            return "without a speed (no TPOT was measured: the answers did not come token by token)"
        return ""

    def is_long_wait(self, wait_ms: float) -> bool:
        tokens = self.lowest("mean_output_tokens") or 0
        return wait_ms > QUEUE_SHARE * max(tokens - 1, 1) * (self.highest("tpot_p90_ms") or 0)


def _is_unsteady(run: Run) -> bool:
    return run.facts.get("users_steady") is False


def point_of(tests: Sequence[Test]) -> Point:
    """A test that never became steady measured nothing, so a steady one takes its place."""
    steady = [test for test in tests if not any(map(_is_unsteady, test.runs))]
    return Point(tuple(steady or tests))


def with_queues_marked(points: Sequence[Point]) -> list[Point]:
    """Built-in models time their queue. Of outside servers, only the growth of TTFT shows it."""
    least_ms = min((point.ttft_ms or 0 for point in points if not point.fault), default=0)

    def is_queued(point: Point) -> bool:
        ttft_ms = point.ttft_ms or 0
        growth_ms = ttft_ms - least_ms if ttft_ms >= _QUEUE_GROWTH * least_ms else 0
        return not point.fault and point.is_long_wait(max(growth_ms, point.highest("stages_queue_ms") or 0))

    return [replace(point, queued=is_queued(point)) for point in points]


def frontier(points: Iterable[tuple[float, float]]) -> list[tuple[float, float]]:
    """The pairs of speed and throughput that no other beats in both, from the fastest down."""
    best: list[tuple[float, float]] = []
    for speed, throughput in sorted(points, reverse=True):
        if not best or throughput > best[-1][1]:
            best.append((speed, throughput))
    return best


def duration(time_ms: float) -> str:
    return f"{number(time_ms)} ms" if time_ms < 1000 else f"{number(time_ms / 1000)} s"


def skipped_points(result: Result) -> str:
    return f"{plural(len(result.skipped), 'planned point')} did not run, since curves stop by themselves."
