"""What the scores of docs/reference/rules.md ask of a test, class by class."""

import math
from dataclasses import dataclass

from .errors import ResultError
from .keys import KEYS
from .result import Result, Test

RULESET = 1


@dataclass(frozen=True)
class ClassRules:
    duration_s: int
    widest_bits: int
    bounds_ms: dict[str, dict[str, int]]  # by model
    span_model: str
    span_bounds_ms: dict[str, int]


CLASSES = {
    "full": ClassRules(
        duration_s=600,
        widest_bits=16,
        bounds_ms={
            "resnet50": {"latency_bound_ms": 15},
            "bert-large": {"latency_bound_ms": 130},
            "llama3.1-8b": {"ttft_bound_ms": 2000, "tpot_bound_ms": 100},
        },
        span_model="qwen3-235b-a22b",
        span_bounds_ms={"ttft_bound_ms": 2000, "tpot_bound_ms": 100},
    ),
    "small": ClassRules(
        duration_s=15,
        widest_bits=32,
        bounds_ms={
            "resnet50": {"latency_bound_ms": 3000},
            "bert-mini": {"latency_bound_ms": 1000},
            "llama-tiny": {"ttft_bound_ms": 2000, "tpot_bound_ms": 200},
        },
        span_model="moe-tiny",
        span_bounds_ms={"ttft_bound_ms": 2000, "tpot_bound_ms": 200},
    ),
}


def rules_of(result: Result, score_class: str) -> ClassRules:
    if score_class not in CLASSES:
        raise ResultError(result.file, f"its class '{score_class}' needs a newer hpinfer-report")
    return CLASSES[score_class]


def agree(result: Result, name: str, stored: float | None, counted: float | None) -> None:
    if stored is None or counted is None:
        same = stored is counted
    else:
        same = math.isclose(stored, counted, rel_tol=1e-6)
    if not same:
        said, found = ("none" if value is None else f"{value:.7g}" for value in (stored, counted))
        raise ResultError(result.file, f"its figures disagree: {name} is {said}, but the counts give {found}")


def why_unofficial(test: Test, rules: ClassRules, bounds: dict[str, int]) -> str:
    settings = test.settings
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
