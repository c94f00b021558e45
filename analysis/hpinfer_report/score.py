"""The score of docs/reference/rules.md, computed again from the stored counts, and checked."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from . import figures
from .errors import ResultError
from .estimate import Estimate, geometric_mean
from .keys import KEYS
from .records import Record
from .result import SITE_SCOPE, Result, Test
from .workload import PRECISION_BITS

RULESET = 1


@dataclass(frozen=True)
class _ClassRules:
    duration_s: int
    widest_bits: int
    bounds_ms: dict[str, dict[str, int]]  # by model


_CLASSES = {
    "full": _ClassRules(
        duration_s=600,
        widest_bits=16,
        bounds_ms={
            "resnet50": {"latency_bound_ms": 15},
            "bert-large": {"latency_bound_ms": 130},
            "llama3.1-8b": {"ttft_bound_ms": 2000, "tpot_bound_ms": 100},
        },
    ),
    "small": _ClassRules(
        duration_s=15,
        widest_bits=32,
        bounds_ms={
            "resnet50": {"latency_bound_ms": 3000},
            "bert-mini": {"latency_bound_ms": 1000},
            "llama-tiny": {"ttft_bound_ms": 2000, "tpot_bound_ms": 200},
        },
    ),
}
_MODELS = 3
_ROLES = {"server": ("server", "spread"), "local": ("offline", "local")}
_MULTI_STREAM_SAMPLES = 8


@dataclass(frozen=True)
class Score:
    rserve: Estimate | None
    rlocal: Estimate | None
    rgemm: Estimate | None
    efficiency: dict[str, Estimate]  # GFLOP/J by scope, the headline first
    mean_w: dict[str, float]  # of the Server tests, by scope


def _rules_of(result: Result) -> _ClassRules:
    if result.score_class not in _CLASSES:
        raise ResultError(result.file, f"its class '{result.score_class}' needs a newer hpinfer-report")
    return _CLASSES[result.score_class]


def _agree(result: Result, name: str, stored: float | None, counted: float | None) -> None:
    if stored is None or counted is None:
        same = stored is counted
    else:
        same = math.isclose(stored, counted, rel_tol=1e-6)
    if not same:
        said, found = ("none" if value is None else f"{value:.7g}" for value in (stored, counted))
        raise ResultError(result.file, f"its figures disagree: {name} is {said}, but the counts give {found}")


def check_runs(result: Result) -> None:
    """Raises `ResultError` if a valid run's rates do not follow from its ranks' counts."""
    for run in result.runs:
        if not run.valid:
            continue
        if run.duration_s <= 0:
            raise ResultError(
                result.file, f"its figures disagree: test {run.label} is valid but took no time"
            )
        each = _MULTI_STREAM_SAMPLES if run.settings.text("scenario") == "multi-stream" else 1
        test = f"of test {run.label}"
        _agree(result, f"samples {test}", run.samples, run.served * each)
        _agree(result, f"samples_per_s {test}", run.samples_per_s, run.samples / run.duration_s)
        _agree(
            result, f"tflop_per_s {test}", run.tflop_per_s, run.served_flops / run.duration_s / 1e12 or None
        )


def _scored_tests(result: Result, role: str) -> dict[str, Test]:
    by_index = {test.index: test for test in result.tests}
    wanted_bits = result.score.integer("precision_bits")
    tests = {}
    for part in result.score_parts:
        model, index = part.text("model"), part.integer(f"{role}_test_index")
        if index is None:
            continue
        test = by_index.get(index)
        work = test.workload if test and test.valid and model in _rules_of(result).bounds_ms else None
        found = work and (work.model, work.scenario, work.placement, work.precision_bits)
        if test is None or found != (model, *_ROLES[role], wanted_bits):
            kind = f"{wanted_bits}-bit {model} {' '.join(_ROLES[role])}"
            raise ResultError(
                result.file, f"its score counts test {index + 1}, which is no valid {kind} test"
            )
        tests[model] = test
    return tests


def _overall(tests: dict[str, Test], figure: Callable[[Test], Estimate | None]) -> Estimate | None:
    parts = [part for test in tests.values() if (part := figure(test))]
    return geometric_mean(parts) if len(parts) == _MODELS else None


def gemm_tflop_per_s(result: Result, backend: str, precisions: list[str]) -> float | None:
    """The best rate that all ranks together reached in one of these precisions."""
    probes = [probe for probe in result.probes if probe.valid and probe.backend == backend]
    rates = [probe.gemm_tflop_per_s.get(f"gemm-{name}", 0) for probe in probes for name in precisions]
    return max(rates, default=0) or None


def _why_unofficial(test: Test, rules: _ClassRules) -> str:
    settings, model = test.settings, test.workload.model
    bounds = rules.bounds_ms[model] if test.workload.scenario == "server" else {}
    # An Offline run may end a little early, with its last batch.
    lengths_s = [settings.number("duration_s") or 0, *(run.duration_s / 0.99 for run in test.runs)]
    faults = {
        f"is shorter than {rules.duration_s} s": min(lengths_s) < rules.duration_s,
        "is neither 16-bit nor 8-bit": not 0 < test.workload.precision_bits <= rules.widest_bits,
        "has other weights": any(run.weights != "synthetic" for run in test.runs),
        "has a looser bound": any((settings.number(name) or math.inf) > ms for name, ms in bounds.items()),
    }
    for key in KEYS:
        faults[f"has another {key.name}"] = key.official_only_by_default and not key.is_default(settings)
    return next((f"test {test.index + 1} {fault}" for fault, found in faults.items() if found), "")


def _check_official(result: Result, tests: list[Test]) -> None:
    faults = [fault for test in tests if (fault := _why_unofficial(test, _rules_of(result)))]
    if len(tests) < len(_ROLES) * _MODELS:
        faults.append("some of the six tests are missing")
    if faults:
        raise ResultError(result.file, f"it claims to be official, but {faults[0]}")


def _check_part(result: Result, part: Record, tests: dict[str, dict[str, Test]]) -> None:
    model = part.text("model")
    for role, own in tests.items():
        counted = figures.value_of(figures.tflop_per_s(own[model])) if model in own else None
        _agree(result, f"{role}_tflop_per_s of {model}", part.number(f"{role}_tflop_per_s"), counted)
    scope, stored = result.score.text("efficiency_scope"), part.number("server_gflop_per_j")
    if scope and model in tests["server"]:
        counted = figures.value_of(figures.gflop_per_j(tests["server"][model], scope))
        _agree(result, f"server_gflop_per_j of {model}", stored, counted)


def _as_stored(result: Result) -> Score:
    def figure(name: str) -> Estimate | None:
        return Estimate(value) if (value := result.score.number(name)) else None

    efficiency = figure("efficiency_gflop_per_j")
    return Score(
        rserve=figure("rserve_tflop_per_s"),
        rlocal=figure("rlocal_tflop_per_s"),
        rgemm=figure("rgemm_tflop_per_s"),
        efficiency={result.score.text("efficiency_scope"): efficiency} if efficiency else {},
        mean_w={},
    )


def _efficiency(server: dict[str, Test], scope: str) -> Estimate | None:
    return _overall(server, lambda test: figures.gflop_per_j(test, scope))


def checked_score(result: Result) -> Score | None:
    """Raises `ResultError` if the file's figures disagree. Another ruleset's score is taken as stored."""
    check_runs(result)
    if result.official and result.simulation:
        raise ResultError(result.file, f"it claims to be official, but is from {result.simulation}")
    if result.ruleset != RULESET:
        return _as_stored(result) if result.score else None
    tests = {role: _scored_tests(result, role) for role in _ROLES}
    server, local = tests["server"], tests["local"]
    if result.official:
        _check_official(result, [*server.values(), *local.values()])
    if not result.score:
        return None
    bits = result.score.integer("precision_bits")
    backends = {test.settings.text("backend") for test in (*server.values(), *local.values())}
    if len(backends) != 1:
        raise ResultError(
            result.file, f"its score counts tests of {len(backends)} backends, and must have one"
        )
    gemm = gemm_tflop_per_s(
        result, backends.pop(), [name for name, own in PRECISION_BITS.items() if own == bits]
    )
    scopes = server["resnet50"].scopes if "resnet50" in server else []
    efficiency = {scope: figure for scope in scopes if (figure := _efficiency(server, scope))}
    score = Score(
        rserve=_overall(server, figures.tflop_per_s),
        rlocal=_overall(local, figures.tflop_per_s),
        rgemm=Estimate(gemm) if gemm else None,
        efficiency=efficiency,
        mean_w={
            scope: sum(figures.mean_w(test, scope) or 0 for test in server.values()) / len(server)
            for scope in efficiency
        },
    )
    for part in result.score_parts:
        _check_part(result, part, tests)
    # A site's log is joined after the run, so the stored score knows nothing of it.
    headline = next((figure for scope, figure in efficiency.items() if scope != SITE_SCOPE), None)
    for name, counted in {
        "rserve_tflop_per_s": score.rserve,
        "rlocal_tflop_per_s": score.rlocal,
        "rgemm_tflop_per_s": score.rgemm,
        "efficiency_gflop_per_j": headline,
    }.items():
        _agree(result, name, result.score.number(name), figures.value_of(counted))
    return score
