"""Sorts the tests of closed loops into services, and a service's points into a curve for each layout."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ..errors import InputError
from ..keys import KEYS, Key
from ..layout import Layout
from ..records import Record
from ..result import GPU_BACKENDS, SITE_SCOPE, Result, Test
from ..text import plural, shortened
from ..workload import Workload, swept_keys
from .points import Point, point_of, with_queues_marked

Measured = tuple[Result, Test]

_MOST_GPUS = 1_000_000
# Tests that differ only in these are points of one curve, or repeats of one point.
_OF_NO_VARIANT = {"duration", "min_requests", "seed", "repeat", "timeout", "request_timeout", "bounds"}


@dataclass(frozen=True)
class Curve:
    layout: Layout | None  # that of outside servers is not known
    variant: str  # what else was swept, as in `batch=8`
    devices: int | None
    copies: int  # of the model; outside servers count as one
    points: list[Point]  # by users
    ending: str  # why it stopped by itself, if it did

    @property
    def name(self) -> str:
        return ", ".join(filter(None, [self.layout.short if self.layout else "", self.variant]))


@dataclass(frozen=True)
class Service:
    """One workload on one system."""

    results: list[Result]
    curves: list[Curve]

    @property
    def tests(self) -> list[Test]:
        return [test for curve in self.curves for point in curve.points for test in point.tests]

    @property
    def first(self) -> Test:
        return self.curves[0].points[0].tests[0]

    @property
    def workload(self) -> Workload:
        return self.first.workload.at_any_load

    @property
    def is_outside(self) -> bool:
        return self.first.is_of_outside_servers

    @property
    def model(self) -> str:
        return self.first.settings.text("served_model") or self.workload.model

    @property
    def unit(self) -> str:
        """What serves: on a CPU backend, ranks."""
        return "GPU" if self.is_outside or self.first.settings.text("backend") in GPU_BACKENDS else "rank"

    @property
    def work(self) -> list[str]:
        """What sets the work apart, besides the model."""
        work = self.workload
        precision = [self.first.settings.text("precision")] if work.precision_bits else []
        placement = [] if work.placement in ("spread", "endpoint") else [work.placement]
        terms = [term for term in work.terms if term != f"served as {self.model}"]
        return [*precision, *placement, *terms, *work.thinking]

    @property
    def hardware(self) -> str:
        if not self.is_outside:
            devices = max(curve.devices or 0 for curve in self.curves)
            return f"{plural(devices, self.unit)} ({self.results[0].device})"
        is_one_of_several = any(key.name == "endpoint" for key in self.first.swept)
        where = f" at {shortened(self.first.settings.text('endpoint'), 40)}" if is_one_of_several else ""
        gpus = self.curves[0].devices
        return self.first.servers + where + (f" with {plural(gpus, 'GPU')}" if gpus else "")

    @property
    def energy_scope(self) -> str:
        """A site's log if it gave a figure, since a bill is of that. Otherwise the runs' own headline."""
        scopes = Counter(scope for test in self.tests for scope in test.scopes)
        return SITE_SCOPE if SITE_SCOPE in scopes else next((own for own, _ in scopes.most_common(1)), "")


def is_point(test: Test) -> bool:
    """Whether it is a closed loop on a language model, even one that failed before its first token."""
    speaks = any(name in test.settings for name in ("tensor_parallel", "output_tokens"))
    return bool(test.workload.users) and (speaks or any(run.tokens_per_s for run in test.runs))


def check_server_gpus(server_gpus: int | None, results: Iterable[Result]) -> None:
    if server_gpus is None:
        return
    if not 1 <= server_gpus <= _MOST_GPUS or server_gpus % 1:
        raise InputError(
            f"--server-gpus is {server_gpus}; it must be a whole number from 1 to {_MOST_GPUS:,}"
        )
    if not any(test.is_of_outside_servers and is_point(test) for one in results for test in one.tests):
        raise InputError("--server-gpus describes outside servers, and no file has a curve of any")


def unused_server_gpus(service: Service, server_gpus: int | None) -> list[str]:
    stated = service.first.server_gpus
    if not (stated and server_gpus) or stated == server_gpus:
        return []
    return [f"The file states {plural(stated, 'GPU')}, so --server-gpus {server_gpus} is not used for it."]


def _variant_keys(tests: Sequence[Test]) -> list[Key]:
    tuning = {key.stored_as for key in KEYS if not key.defines_work and key.name not in _OF_NO_VARIANT}

    def chosen(test: Test) -> Record:
        given = tuning - {"batch"} if test.runs[0].batch_tuned else tuning
        return Record({name: test.settings.get(name) for name in (*given, "scenario")})

    return [key for key in swept_keys(list(map(chosen, tests))) if key.name != "concurrency"]


def _curve(measured: Sequence[Measured], variant: str, devices: int | None) -> Curve:
    tests = [test for _, test in measured]
    result, last = max(measured, key=lambda own: own[1].workload.users)
    reason = result.skipped.get(last.index + 1)
    ending = f"the curve ends: {reason}" if reason else ""
    by_users = defaultdict(list)
    for test in tests:
        by_users[test.workload.users].append(test)
    points = with_queues_marked([point_of(by_users[users]) for users in sorted(by_users)])
    if tests[0].is_of_outside_servers:
        return Curve(None, variant, devices, 1, points, ending)
    copies = max(test.runs[0].facts.integer("replicas") or 1 for test in tests)
    return Curve(tests[0].layout, variant, devices, copies, points, ending)


def _service(measured: Sequence[Measured], server_gpus: int | None) -> Service:
    by_layout = defaultdict(list)
    for result, test in measured:
        by_layout[test.layout, result.serving_devices(test) or server_gpus].append((result, test))
    curves = []
    for (_, devices), alike in by_layout.items():
        keys, by_variant = _variant_keys([test for _, test in alike]), defaultdict(list)
        for result, test in alike:
            variant = " ".join(f"{key.name}={key.value(test.settings) or 'auto'}" for key in keys)
            by_variant[variant].append((result, test))
        curves += [_curve(own, variant, devices) for variant, own in by_variant.items()]
    return Service(list({result.file: result for result, _ in measured}.values()), curves)


def _system(result: Result, test: Test) -> tuple[object, ...]:
    """Files are of one system only if their labels say so, and their hardware agrees."""
    name = (result.label("name", "system") or result.file, result.label("site"), result.simulation)
    if test.is_of_outside_servers:
        return *name, test.settings.text("endpoint"), test.servers, test.server_gpus
    return *name, result.device, result.size, test.settings.text("backend"), test.settings.text("precision")


def find_services(measured: Iterable[Measured], server_gpus: int | None = None) -> list[Service]:
    """`server_gpus` stands in where a test of outside servers does not state them."""
    groups = defaultdict(list)
    for result, test in measured:
        if is_point(test):
            groups[test.workload.at_any_load, _system(result, test)].append((result, test))
    return [_service(own, server_gpus) for own in groups.values()]
