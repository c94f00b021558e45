"""Rspan of docs/reference/rules.md, computed again from the stored counts, and checked."""

from dataclasses import dataclass

from . import figures
from .errors import ResultError
from .estimate import Estimate
from .layout import layout_of
from .result import SITE_SCOPE, Result, Test
from .score_rules import RULESET, ClassRules, agree, rules_of, why_unofficial

_LEAST_NODES = 2  # that every expert group of an official run spans


@dataclass(frozen=True)
class SpanScore:
    test: Test
    score_class: str
    official: bool
    rspan: Estimate
    tokens_per_s: Estimate | None
    tokens_per_kwh: dict[str, Estimate]  # by scope, the headline first

    @property
    def kind(self) -> str:
        """What scores must share to be compared, besides the ruleset."""
        size = "" if self.score_class == "full" else f"{self.score_class} class, "
        return f"Rspan, {size}{self.test.workload.precision_bits}-bit"


def group_nodes(test: Test) -> int | None:
    """The fewest nodes that any expert group spans."""
    return min(run.facts.integer("expert_group_nodes") or 0 for run in test.runs) or None


def spans_nodes(test: Test) -> bool:
    return (group_nodes(test) or 0) >= _LEAST_NODES


def _scored_test(result: Result) -> Test:
    index, model, bits = (result.span.get(name) for name in ("test_index", "model", "precision_bits"))
    for test in result.tests:
        found = test.index, test.workload.model, test.workload.precision_bits, test.workload.scenario
        if found == (index, model, bits, "server") and test.valid and not test.is_of_outside_servers:
            return test
    raise ResultError(result.file, f"its Rspan counts no valid {bits}-bit Server test of {model}")


def _check_official(result: Result, test: Test, rules: ClassRules) -> None:
    faults = {
        "has a placement other than spread": test.workload.placement != "spread",
        "has a routing other than balanced": test.settings.text("routing") != "balanced",
        "has an expert group within one node": not spans_nodes(test),
        f"is from {result.simulation}": bool(result.simulation),
    }
    own = (f"test {test.index + 1} {fault}" for fault, found in faults.items() if found)
    if fault := why_unofficial(test, rules, rules.span_bounds_ms) or next(own, ""):
        raise ResultError(result.file, f"it claims to be official in Rspan, but {fault}")


def _check(result: Result, score: SpanScore) -> None:
    test, stored, rules = score.test, result.span, rules_of(result, score.score_class)
    if test.workload.model != rules.span_model:
        raise ResultError(result.file, f"its Rspan counts a test of a model other than {rules.span_model}")
    possible = (group_nodes(test) or 1) <= min(result.nodes, test.layout.expert)
    if not possible or layout_of(stored) != test.layout or stored.get("spans_nodes") != spans_nodes(test):
        raise ResultError(result.file, "its figures disagree: the layout of Rspan is not that of its test")
    if score.official:
        _check_official(result, test, rules)
    # A site's log is joined after the run, so the stored score knows nothing of it.
    headline = next((figure for scope, figure in score.tokens_per_kwh.items() if scope != SITE_SCOPE), None)
    agree(result, "rspan_tflop_per_s", result.score.number("rspan_tflop_per_s"), score.rspan.value)
    for name, counted in {"tokens_per_s": score.tokens_per_s, "tokens_per_kwh": headline}.items():
        agree(result, f"{name} of Rspan", stored.number(name), figures.value_of(counted))


def checked_span(result: Result) -> SpanScore | None:
    """Raises `ResultError` if the file's figures disagree. Another ruleset's are not compared."""
    official = bool(result.span.get("official"))
    if result.score.number("rspan_tflop_per_s") is None and not official:
        return None
    test = _scored_test(result)
    if (rspan := figures.tflop_per_s(test)) is None:
        raise ResultError(result.file, f"its Rspan counts test {test.index + 1}, which has no operations")
    score = SpanScore(
        test=test,
        score_class=result.span.text("class"),
        official=official,
        rspan=rspan,
        tokens_per_s=figures.tokens_per_s(test),
        tokens_per_kwh={scope: own for scope in test.scopes if (own := figures.tokens_per_kwh(test, scope))},
    )
    if result.ruleset == RULESET:
        _check(result, score)
    return score
