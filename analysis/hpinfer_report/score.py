"""Rserve of docs/reference/rules.md, computed again from the stored counts, and checked."""

from collections.abc import Callable
from dataclasses import dataclass

from . import figures
from .errors import ResultError
from .estimate import Estimate, geometric_mean
from .records import Record
from .result import SITE_SCOPE, Result, Run, Test
from .score_rules import RULESET, agree, rules_of, why_unofficial
from .span import checked_span
from .workload import PRECISION_BITS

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


def _check_closed_loop(result: Result, run: Run) -> None:
    """A language model's rates count tokens as they come, so whole requests do not give them."""
    test, length = f"of test {run.label}", run.facts.number("mean_output_tokens")
    samples_per_s = (run.output_tokens / length if length else run.samples) / run.duration_s
    flops = samples_per_s * run.served_flops / run.samples if run.samples else 0
    agree(result, f"tokens_per_s {test}", run.tokens_per_s, run.output_tokens / run.duration_s or None)
    agree(result, f"samples_per_s {test}", run.samples_per_s, samples_per_s)
    agree(result, f"tflop_per_s {test}", run.tflop_per_s, flops / 1e12 or None)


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
        if run.users:
            _check_closed_loop(result, run)
            continue
        agree(result, f"samples {test}", run.samples, run.served * each)
        agree(result, f"samples_per_s {test}", run.samples_per_s, run.samples / run.duration_s)
        agree(
            result, f"tflop_per_s {test}", run.tflop_per_s, run.served_flops / run.duration_s / 1e12 or None
        )


def with_checked_runs(result: Result) -> Result:
    check_runs(result)
    return result


def _scored_tests(result: Result, role: str) -> dict[str, Test]:
    by_index = {test.index: test for test in result.tests}
    wanted_bits = result.score.integer("precision_bits")
    models = rules_of(result, result.score_class).bounds_ms
    tests = {}
    for part in result.score_parts:
        model, index = part.text("model"), part.integer(f"{role}_test_index")
        if index is None:
            continue
        test = by_index.get(index)
        work = test.workload if test and test.valid and model in models else None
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


def gemm_of_width(result: Result, backend: str, bits: int | None) -> float | None:
    """Rgemm."""
    return gemm_tflop_per_s(result, backend, [name for name, own in PRECISION_BITS.items() if own == bits])


def _check_official(result: Result, tests: list[Test]) -> None:
    rules = rules_of(result, result.score_class)
    faults: list[str] = []
    for test in tests:
        bounds = rules.bounds_ms[test.workload.model] if test.workload.scenario == "server" else {}
        faults += filter(None, [why_unofficial(test, rules, bounds)])
    if len(tests) < len(_ROLES) * _MODELS:
        faults.append("some of the six tests are missing")
    if faults:
        raise ResultError(result.file, f"it claims to be official, but {faults[0]}")


def _check_part(result: Result, part: Record, tests: dict[str, dict[str, Test]]) -> None:
    model = part.text("model")
    for role, own in tests.items():
        counted = figures.value_of(figures.tflop_per_s(own[model])) if model in own else None
        agree(result, f"{role}_tflop_per_s of {model}", part.number(f"{role}_tflop_per_s"), counted)
    scope, stored = result.score.text("efficiency_scope"), part.number("server_gflop_per_j")
    if scope and model in tests["server"]:
        counted = figures.value_of(figures.gflop_per_j(tests["server"][model], scope))
        agree(result, f"server_gflop_per_j of {model}", stored, counted)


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
    """Raises `ResultError` if the file's figures disagree, those of Rspan too.

    Another ruleset's score is taken as stored.
    """
    check_runs(result)
    if result.official and result.simulation:
        raise ResultError(result.file, f"it claims to be official, but is from {result.simulation}")
    span = checked_span(result)
    if span and result.has_only_rspan and (span.official or not result.official):
        return None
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
    gemm = gemm_of_width(result, backends.pop(), bits)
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
        agree(result, name, result.score.number(name), figures.value_of(counted))
    return score
