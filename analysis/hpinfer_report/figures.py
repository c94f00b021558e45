"""The figures of a valid test: means over its runs, worked out from the stored counts."""

import math
import statistics
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .estimate import NORMAL_95, Estimate, mean
from .result import Run, Test
from .workload import arrival_variation

# A latency, the group with its percentiles, and its histogram.
LATENCIES = {
    "latency": ("latency", "histogram"),
    "ttft": ("tokens/ttft", "ttft_histogram"),
    "tpot": ("tokens/tpot", "tpot_histogram"),
    "token_gap": ("tokens/token_gap", "token_gap_histogram"),
}
LATENCY_NAMES = {"latency": "latency", "ttft": "TTFT", "tpot": "TPOT", "token_gap": "token gap"}


def _rate(test: Test, amount: Callable[[Run], float]) -> Estimate | None:
    if not all(amount(run) > 0 and run.duration_s > 0 for run in test.runs):
        return None
    rate = mean([amount(run) / run.duration_s for run in test.runs])
    first = test.runs[0]
    if not rate.sources and first.samples > 0 and (variation := arrival_variation(first.settings)):
        error = variation * rate.value / math.sqrt(first.samples)
        rate = Estimate(rate.value, error, sources=frozenset({"arrivals"}))
    if gap := statistics.fmean(run.search_gap for run in test.runs):
        rate = replace(rate, headroom=gap * rate.value, sources=rate.sources | {"search"})
    return rate


def samples_per_s(test: Test) -> Estimate | None:
    return _rate(test, lambda run: run.samples_in_window)


def tflop_per_s(test: Test) -> Estimate | None:
    return _rate(test, lambda run: run.flops_in_window / 1e12)


def tokens_per_s(test: Test) -> Estimate | None:
    return _rate(test, lambda run: run.output_tokens)


def _mean_of_runs(test: Test, figure: Callable[[Run], float | None]) -> Estimate | None:
    values = [value for run in test.runs if (value := figure(run)) is not None]
    return mean(values) if len(values) == len(test.runs) else None


def tokens_per_s_per_user(test: Test) -> Estimate | None:
    return _mean_of_runs(test, lambda run: run.tokens_per_s_per_user)


def goodput_per_s(test: Test) -> Estimate | None:
    """The requests that met the bounds."""
    return _mean_of_runs(test, lambda run: run.facts.number("goodput_requests_per_s"))


def _per_joule(test: Test, scope: str, amount: Callable[[Run], float]) -> Estimate | None:
    if scope not in test.scopes or not all(amount(run) > 0 for run in test.runs):
        return None
    return mean([amount(run) / run.energy_j[scope] for run in test.runs])


def gflop_per_j(test: Test, scope: str) -> Estimate | None:
    return _per_joule(test, scope, lambda run: run.flops_in_window / 1e9)


def samples_per_j(test: Test, scope: str) -> Estimate | None:
    return _per_joule(test, scope, lambda run: run.samples_in_window)


def tokens_per_kwh(test: Test, scope: str) -> Estimate | None:
    return _mean_of_runs(test, lambda run: run.tokens_per_kwh(scope))


def mean_w(test: Test, scope: str) -> float | None:
    if scope not in test.scopes or not all(run.duration_s > 0 for run in test.runs):
        return None
    return statistics.fmean(run.energy_j[scope] / run.duration_s for run in test.runs)


def fact(test: Test, name: str) -> float | None:
    """The mean over the runs of one stored value."""
    return value_of(_mean_of_runs(test, lambda run: run.facts.number(name)))


def measured_lengths(*tests: Test) -> str:
    """As in `1,031 tokens in, 380 to 412 out`: the tests' means. Empty if they have none."""

    def reach(name: str) -> str:
        means = sorted({round(own) for test in tests if (own := fact(test, name)) is not None})
        return " to ".join(f"{own:,}" for own in dict.fromkeys(means[:1] + means[-1:]))

    prompts, answers = reach("mean_input_tokens"), reach("mean_output_tokens")
    return (
        f"{prompts} tokens in, {answers} out" if prompts and answers else answers and f"{answers} tokens out"
    )


def early_ending(*tests: Test) -> str:
    """What to say of tests whose servers did not fill the asked length; empty if all did."""
    if not any(test.ended_early for test in tests):
        return ""
    lengths = measured_lengths(*tests)
    return "the server ended answers early" + (f", so the mean lengths were {lengths}" if lengths else "")


def percentile_ms(test: Test, percent: int, latency: str = "latency") -> Estimate | None:
    """Of one run, the error is that of the percentile's place among the sorted requests."""
    summary, histogram = LATENCIES[latency]
    name = f"p{percent}_ms"
    values = [value for run in test.runs if (value := (run.stored / summary).record(name).number(name))]
    if len(values) < len(test.runs):
        return None
    if len(values) > 1:
        return mean(values)
    bins = (test.runs[0].stored / histogram).table("upper_ms", "count")
    if not len(bins):
        return mean(values)
    below, share = np.cumsum(bins["count"]), percent / 100
    reach = NORMAL_95 * math.sqrt(below[-1] * share * (1 - share))
    places = np.clip([below[-1] * share - reach, below[-1] * share + reach + 1], 1, below[-1])
    low, high = bins["upper_ms"][np.searchsorted(below, places)]
    return Estimate(values[0], float(high - low) / 2 / NORMAL_95, sources=frozenset({"requests"}))


def value_of(estimate: Estimate | None, factor: float = 1) -> float | None:
    return None if estimate is None else estimate.value * factor
