"""Each rank's and each link's figures beside those of its peers. These describe; they are no verdict."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .probes import PAIR_FIGURES, probe_figures
from .records import Array
from .result import Result, Test
from .series import read_series
from .text import shortened


@dataclass(frozen=True)
class RankFigure:
    name: str
    unit: str
    values: Array  # by rank; NaN where it has none
    from_median_percent: Array


@dataclass(frozen=True)
class Links:
    """One figure of every direction that was measured."""

    quantity: str
    unit: str
    senders: Array
    receivers: Array
    values: Array
    from_median_percent: Array

    @property
    def lower_is_better(self) -> bool:
        return self.unit != "GB/s"


def _from_median(values: Array, kinds: Array) -> Array:
    percent = np.full(values.shape, np.nan)
    for kind in np.unique(kinds):
        peers = (kinds == kind) & np.isfinite(values)
        if peers.any() and (median := np.median(values[peers])) > 0:
            percent[peers] = 100 * (values[peers] / median - 1)
    return percent


def by_rank(result: Result, ranks: Array, values: Array) -> Array:
    """The mean of each rank's values."""
    known = np.isfinite(values) & (ranks >= 0) & (ranks < result.ranks)
    places = ranks[known].astype(int)
    counts = np.bincount(places, minlength=result.ranks)
    return np.where(
        counts > 0, np.bincount(places, values[known], result.ranks) / np.maximum(counts, 1), np.nan
    )


def _speed(result: Result, test: Test) -> tuple[str, str, Array]:
    """A rank's rate while it computes, which a slow link or an idle client does not lower."""
    if test.layout.ranks > 1:
        # Not every rank of a split model counts requests, but each times its own steps.
        steps = (test.runs[-1].stored / "traffic").table("rank", "kind", "compute_ms")
        steps = steps.named("kind", "decode" if "decode" in steps.texts("kind") else "prefill")
        ranks, work, busy_s, unit = steps["rank"], np.ones(len(steps)), steps["compute_ms"] / 1e3, "steps/s"
    else:
        flops = test.runs[0].served_flops > 0
        names = ("rank", "served_flops" if flops else "served", "busy_s")
        tables = [(run.stored / "ranks").table(*names) for run in test.runs]
        ranks, work, busy_s = (np.concatenate([own[name] for own in tables]) for name in names)
        work, unit = (work / 1e12, "TFLOP/s") if flops else (work, "requests/s")
    rates = np.divide(work, busy_s, out=np.full(work.shape, np.nan), where=(busy_s > 0) & (work > 0))
    return (
        shortened(test.name, 44) + (f", {test.sweep}" if test.swept else ""),
        unit,
        by_rank(result, ranks, rates),
    )


def _stages(result: Result, test: Test) -> Array:
    if test.layout.pipeline == 1:
        return np.zeros(result.ranks)
    if test.layout.pipeline == result.ranks:
        return np.full(result.ranks, np.nan)  # no rank has a peer
    ranks = (test.runs[-1].stored / "ranks").table("rank", "stage")
    return np.nan_to_num(by_rank(result, ranks["rank"], ranks["stage"]))


def rank_speeds(result: Result, tests: Sequence[Test]) -> list[RankFigure]:
    """The devices' probes, and the tests that keep them full.

    Peers are the ranks with the same device, and in a pipeline those of the same stage.
    """
    kinds = np.unique(result.rank_info.texts("device"), return_inverse=True)[1]
    speeds = [
        (own.name, own.unit, by_rank(result, own.ranks, own.values), kinds)
        for own in probe_figures(result)
        if own.kind not in ("links", "collectives")
    ]
    full = [test for test in tests if test.workload.scenario == "offline"]
    speeds += [
        (*_speed(result, test), kinds + result.ranks * _stages(result, test)) for test in full or tests
    ]
    return [
        RankFigure(name, unit, values, _from_median(values, peers))
        for name, unit, values, peers in speeds
        if np.isfinite(values).any()
    ]


def rank_means(result: Result, tests: Sequence[Test], column: str) -> Array:
    """Of a column of the time series, over these tests."""
    tables = [read_series(test.runs[-1], column) for test in tests]
    ranks, values = (
        np.concatenate([np.empty(0), *(own[name] for own in tables)]) for name in ("rank", column)
    )
    return by_rank(result, ranks, values)


def _links(
    result: Result, quantity: str, unit: str, senders: Array, receivers: Array, values: Array
) -> Links:
    known = (np.minimum(senders, receivers) >= 0) & (np.maximum(senders, receivers) < result.ranks)
    senders, receivers, values = senders[known].astype(int), receivers[known].astype(int), values[known]
    nodes = result.rank_info["node"]
    return Links(
        quantity, unit, senders, receivers, values, _from_median(values, nodes[senders] == nodes[receivers])
    )


def probed_links(result: Result) -> list[Links]:
    """A link's peers are the others within a node, or the others between nodes."""
    probed = [own for own in probe_figures(result) if own.name.removesuffix(" latency") in PAIR_FIGURES]
    found = []
    for quantity, unit in (("Bandwidth", "GB/s"), ("Latency", "µs")):
        if parts := [(own.ranks, own.peers, own.values) for own in probed if own.unit == unit]:
            found.append(_links(result, quantity, unit, *map(np.concatenate, zip(*parts, strict=True))))
    return [links for links in found if links.values.size]


def traced_links(result: Result, tests: Sequence[Test]) -> list[Links]:
    """The median transfer stage from each client to each server in one test, Offline only if need be."""
    for test in sorted(tests, key=lambda own: (own.workload.scenario == "offline", -own.runs[-1].samples)):
        traces = test.runs[-1].stored / "traces"
        ends, times = traces.table("rank", "server"), (traces / "stages").table("transfer_ms")["transfer_ms"]
        if len(ends) == len(times) and (travelled := ends["rank"] != ends["server"]).any():
            keys = (ends["rank"] * result.ranks + ends["server"])[travelled]
            order = np.lexsort((times[travelled], keys))
            pairs, firsts, counts = np.unique(keys[order], return_index=True, return_counts=True)
            # The sample always has the slowest request, which would weigh on a mean.
            medians = times[travelled][order][firsts + counts // 2]
            senders, receivers = np.divmod(pairs, result.ranks)
            return [_links(result, f"Transfer in test {test.index + 1}", "ms", senders, receivers, medians)]
    return []
