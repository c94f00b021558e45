"""ResNet-50 and BERT: the bare engine against its peers, and the serving path against the bare engine."""

import importlib
import importlib.util
import statistics
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Protocol

from comparison.bare import Bare, bare_engine
from comparison.contests import winners
from comparison.figures import Figure, interleave, ratio
from comparison.machine import Machine
from comparison.roofline import profile_table

EIGHT_BIT = ("fp8", "int8")
# A peer's module, and the packages that it needs.
PEERS = {
    "pytorch": ["torch", "transformers"],
    "openvino": ["torch", "transformers", "openvino", "nncf", "onnx"],
    "onnxruntime": ["torch", "transformers", "onnxruntime", "onnx"],
}


class Peer(Protocol):
    name: str

    def seconds(self, batches: Sequence[Sequence[int]]) -> float:
        """The time for batches of samples with these lengths, from host memory and back."""


def batch_for(machine: Machine) -> int:
    return 256 if machine.on_gpu else 4 * machine.threads


def peers_for(machine: Machine, precision: str) -> list[str]:
    if precision in EIGHT_BIT:
        return [] if machine.on_gpu else ["openvino", "onnxruntime"]
    return ["pytorch"] if machine.on_gpu else ["pytorch", "openvino"]


def against_peers(
    machine: Machine, model: str, precision: str, wide: str, profile: bool
) -> Iterator[Figure | str]:
    batch = batch_for(machine)
    with ExitStack() as running:
        engine = partial(bare_engine, machine, model=model, batch=batch)
        bare = running.enter_context(engine(precision=precision))
        yield from winners(bare.ask("plans"))
        count = bare.launches_in(machine.seconds)

        def launches(pair: int) -> range:
            return range(pair * count, (pair + 1) * count)

        def engine_rate(of: Bare, pair: int) -> float:
            return count * batch / of.seconds(launches(pair))

        def peer_rate(peer: Peer, pair: int) -> float:
            return count * batch / peer.seconds(bare.lengths(launches(pair)))

        others = {}
        if precision != wide:
            others[f"our {wide}"] = partial(engine_rate, running.enter_context(engine(precision=wide)))
        for name in peers_for(machine, precision) if machine.with_peers else []:
            if missing := [package for package in PEERS[name] if not importlib.util.find_spec(package)]:
                yield f"  {name} is left out: this Python lacks {', '.join(missing)}"
                continue
            peer = importlib.import_module(f"comparison.peers.{name}").open_peer(machine, model, precision)
            others[peer.name] = partial(peer_rate, peer)
        for rate in others.values():
            rate(0)  # compiles and warms up
        ours, *theirs = interleave(machine.pairs, partial(engine_rate, bare), *others.values())

        yield Figure("samples/s", statistics.geometric_mean(ours), f"batch {batch}, {bare.about['device']}")
        for name, rates in zip(others, theirs, strict=True):
            yield ratio(f"over {name}", ours, rates, "samples/s")
        yield gemm_share(machine, bare, precision)
        if profile:
            yield profile_table(machine, bare)


def gemm_share(machine: Machine, bare: Bare, precision: str) -> Figure:
    """The profile counts the first batch's operations, and other batches have as many for each row."""
    operations = sum(op["operations"] for op in bare.ask("profile"))
    gemm = machine.gemm_rate(precision)
    cycle = len(bare.about["launches"])
    rows = [sum(lengths) for lengths in bare.lengths(range(cycle))]
    count = bare.launches_in(machine.seconds)
    done = operations / rows[0] * sum(rows[launch % cycle] for launch in range(count))
    rate = done / bare.seconds(range(count))
    return Figure("share of the GEMM rate", rate / gemm, f"{rate / 1e12:.4g} / {gemm / 1e12:.4g} Top/s")


def against_serving(machine: Machine, model: str, precision: str) -> Iterator[Figure]:
    keys = {"model": model, "precision": precision, "batch": batch_for(machine)}
    duration = 3 * machine.seconds
    with bare_engine(machine, **keys) as bare:
        count = bare.launches_in(duration)

        def served(_: int) -> float:
            return float(
                machine.run(1, scenario="offline", duration=duration, **keys).tests[0]["samples_per_s"]
            )

        def alone(_: int) -> float:
            return count * batch_for(machine) / bare.seconds(range(count))

        with_path, without = interleave(max(2, machine.pairs // 3), served, alone)
        yield ratio("Offline over the bare model", with_path, without, "samples/s")


def server_share(machine: Machine, model: str, precision: str, seconds: int = 3) -> Iterator[Figure]:
    """Batches are tuned and the rate is searched for, as in an official run."""
    offline, server = machine.run(
        model=model, precision=precision, scenario="offline,server", duration=seconds
    ).tests
    key, unit = ("tokens_per_s", "tokens/s") if offline["tokens_per_s"] else ("samples_per_s", "samples/s")
    for test in (offline, server):
        detail = f"batch {test['settings']['batch']}, residual {test['residual']:.3f}"
        yield Figure(f"{test['scenario'].capitalize()}, {unit}", test[key], detail)
    yield Figure(
        "Server over Offline", server[key] / offline[key], f"p99 {server['latency_ms']['p99']:.1f} ms"
    )
