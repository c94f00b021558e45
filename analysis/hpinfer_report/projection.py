"""Throughput at sizes that were not run, from the latency and the bandwidth that were measured."""

import math
from dataclasses import dataclass

import numpy as np

from . import figures
from .sweeps import STEP_PARTS, Point, Sweep

_LEVEL_EXPONENT = 0.25  # growth below this power of the ranks claims next to nothing
_LEAST_GAIN = 0.6  # the share of the model's gain that the last measured step must have had


@dataclass(frozen=True)
class Projected:
    ranks: int
    samples_per_s: float
    limit: str
    link_latency_ms: float | None = None
    link_bytes_per_s: float | None = None


@dataclass(frozen=True)
class Projection:
    points: list[Projected]
    basis: str  # its assumptions, or why there is none


def _trend(points: list[Point], column: str) -> float:
    """The exponent of the power law that a link's figure follows over the ranks."""
    known = [(point.ranks, value) for point in points if (value := point.traffic("batch", column))]
    logs = np.log(known).T
    return float(np.polyfit(logs[0], logs[1], 1)[0]) if len(known) > 1 else 0.0


def _caveat(last: Point) -> str:
    within = " The links were measured within one node, and a network is likely to be slower."
    return within if last.result.nodes == 1 else ""


def _of_batches(sweep: Sweep, sizes: list[int]) -> Projection:
    last = sweep.points[-1]
    names = ("link_latency_ms", "link_bytes_per_s", "received_bytes", "whole_ms")
    latency_ms, bandwidth, batch_bytes, whole_ms = (last.traffic("batch", name) for name in names)
    if latency_ms is None or not bandwidth or batch_bytes is None or not whole_ms:
        return Projection([], "There is no projection: no link was fitted in the largest run.")
    networked = [point for point in sweep.points if point.result.nodes > 1]
    slower, narrower = max(_trend(networked, names[0]), 0), min(_trend(networked, names[1]), 0)
    # A batch cannot have taken less time than its exchange, so a fit that says so is scaled to the run.
    period_ms = max(whole_ms, latency_ms + 1e3 * batch_bytes / bandwidth)
    points = []
    for ranks in sizes:
        growth = ranks / last.ranks
        own_latency_ms, own_bandwidth = latency_ms * growth**slower, bandwidth * growth**narrower
        exchange_ms = own_latency_ms + 1e3 * batch_bytes / own_bandwidth
        rate = last.rate.value * growth * period_ms / max(period_ms, exchange_ms)
        limit = "network" if exchange_ms >= period_ms else last.test.runs[-1].facts.text("limited_by")
        points.append(Projected(ranks, rate, limit, own_latency_ms, own_bandwidth))
    trend = "follow their trend over the measured sizes" if len(networked) > 1 else "stay as measured"
    basis = (
        f"The projection is no measurement. A rank keeps its rate at {last.ranks:,} ranks until a batch's "
        f"latency and wire time exceed its period; latency and bandwidth {trend}."
    )
    return Projection(points, basis + _caveat(last))


def _step_parts(last: Point, kind: str, ranks: int) -> dict[str, float]:
    """In a ring, the hops grow as n - 1 and a rank's bytes as (n - 1) / n."""
    hops = (ranks - 1) / (last.ranks - 1)
    factors = (last.ranks / ranks, 1, hops, hops * last.ranks / ranks)
    scaled = zip(STEP_PARTS, factors, strict=True)
    return {part: (last.traffic(kind, f"{part}_ms") or 0) * factor for part, factor in scaled}


def _of_steps(sweep: Sweep, sizes: list[int]) -> Projection:
    last = sweep.points[-1]
    if last.test.layout.tensor != last.ranks:
        return Projection(
            [], "There is no projection: only tensor parallelism is modelled, and not experts or stages."
        )
    kinds = [kind for kind in ("prefill", "decode") if last.traffic(kind, "whole_ms")]
    steps = {
        kind: (figures.fact(last.test, f"{kind}_s") or 0) / sum(_step_parts(last, kind, last.ranks).values())
        for kind in kinds
    }
    if not any(steps.values()):
        return Projection([], "There is no projection: no step was timed in the largest run.")

    def times(ranks: int) -> dict[str, float]:
        parts = {kind: _step_parts(last, kind, ranks) for kind in kinds}
        return {part: math.fsum(steps[kind] * parts[kind][part] for kind in kinds) for part in STEP_PARTS}

    link = last.traffic(kinds[0], "link_latency_ms"), last.traffic(kinds[0], "link_bytes_per_s")
    points = []
    for ranks in sizes:
        own = times(ranks)
        rate = last.rate.value * sum(times(last.ranks).values()) / sum(own.values())
        limit = "network" if own["latency"] + own["wire"] > own["compute"] else "device"
        points.append(Projected(ranks, rate, limit, *link))
    basis = (
        f"The projection is no measurement. From the steps at {last.ranks:,} ranks, compute divides evenly "
        "and the all-reduces' latency and wire time grow as a ring's do. The heads may not split so far."
    )
    return Projection(points, basis + _caveat(last))


def _by_model(sweep: Sweep, larger: list[int]) -> Projection:
    last = sweep.points[-1]
    if sweep.strong:
        return _of_steps(sweep, larger)
    if sweep.placement == "spread":
        return _of_batches(sweep, larger)
    if sweep.placement != "local":
        return Projection([], "There is no projection: a set number of clients does not grow with the job.")
    limit = last.test.runs[-1].facts.text("limited_by")
    basis = "The projection is no measurement. No request travels, so a rank keeps its last measured rate."
    return Projection([Projected(size, last.rate.value * size / last.ranks, limit) for size in larger], basis)


def _outruns_the_measurements(sweep: Sweep, projected: Projected) -> bool:
    """Whether growth at the projected pace is far more than the last measured step brought."""
    before, last = sweep.points[-2:]
    exponent = math.log(projected.samples_per_s / last.rate.value, projected.ranks / last.ranks)
    expected_gain = math.pow(last.ranks / before.ranks, exponent) - 1
    return (
        exponent > _LEVEL_EXPONENT and last.rate.value / before.rate.value - 1 < _LEAST_GAIN * expected_gain
    )


def project(sweep: Sweep, sizes: list[int] | None) -> Projection:
    before, last = sweep.points[-2:]
    if last.test.workload.users:
        return Projection([], "There is no projection: a set number of users does not grow with the job.")
    wanted = [2 * last.ranks, 4 * last.ranks] if sizes is None else sizes
    larger = sorted({size for size in wanted if size > last.ranks})
    if not larger:
        return Projection([], f"There is no projection: no size asked for lies beyond {last.ranks:,} ranks.")
    projection = _by_model(sweep, larger)
    if not any(_outruns_the_measurements(sweep, point) for point in projection.points):
        return projection
    return Projection(
        [],
        f"There is no projection: from {before.ranks:,} to {last.ranks:,} ranks, throughput changed by "
        f"{last.rate.value / before.rate.value - 1:+.0%}, which is far less than the model would go on with.",
    )
