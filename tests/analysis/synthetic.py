"""Results of systems that do not exist, made from the parts of a real one and marked as synthetic.

As a program, for the benchmarks: synthetic.py SEED FOLDER --nodes N --count K
"""

import argparse
import itertools
import os
import shutil
import subprocess
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path

import h5py
import numpy as np

MARK = "synthetic: made up for a test, and no measurement of any system"
START = datetime(2026, 2, 3, 12, tzinfo=UTC)
PAUSE_S = 60
# Operations in a sample, samples a second on one GPU, and the bounds.
MODELS = {
    "resnet50": (8e9, 20_000, {"latency_bound_ms": 15.0}),
    "bert-large": (1e11, 4_000, {"latency_bound_ms": 130.0}),
    "llama3.1-8b": (1e13, 27, {"ttft_bound_ms": 2000.0, "tpot_bound_ms": 100.0}),
}
SPAN_MODELS = {
    "qwen3-235b-a22b": (5e13, 2.5, {"ttft_bound_ms": 2000.0, "tpot_bound_ms": 100.0}),
    "moe-tiny": (1e9, 100, {"ttft_bound_ms": 2000.0, "tpot_bound_ms": 200.0}),
}
SERVER_SHARE = 0.8
GEMM_TFLOP_PER_S = 600
EXCHANGE_MS = {"waiting": 0.01, "latency": 0.005, "wire": 0.015}
STAGE_SHARES = {
    "send_lag": 1,
    "pack": 1,
    "transfer": 10,
    "queue": 30,
    "copy_in": 4,
    "compute": 52,
    "return": 2,
}


@dataclass(frozen=True)
class Case:
    model: str
    scenario: str = "offline"
    placement: str = "local"
    batch: int = 64
    speed: float = 1
    valid: bool = True
    transfer_ms: float = 0  # added to every request
    settings: dict = field(default_factory=dict)


SIX = tuple(Case(model, *how) for model in MODELS for how in [("offline", "local"), ("server", "spread")])


def span_case(expert=4, pipeline=1, model="qwen3-235b-a22b", routing="balanced", **differences):
    """As in a real result, a way in which the model is not split is left out."""
    layout = {"expert_parallel": expert, "pipeline_parallel": pipeline}
    settings = {"routing": routing} | {key: count for key, count in layout.items() if count > 1}
    return Case(model, "server", "spread", settings=settings, **differences)


@dataclass(frozen=True)
class System:
    name: str = "synthetic"
    nodes: int = 2
    gpus_per_node: int = 2
    speed: float = 1
    cases: tuple = SIX
    repeats: tuple = (1,)  # the speed of each
    precision: str = "fp16"
    duration_s: float = 600
    watts: dict = field(default_factory=lambda: {"gpu-board": 500})  # of one rank, by scope
    probes: tuple = ("gemm",)
    link_bytes_per_s: float = 40e9
    link_latency_ms: float = 0.005
    noise: float = 0  # between ranks
    slow_rank: int | None = None  # at 70%, hot and throttled
    slow_link: tuple | None = None  # at 50%
    accept: bool = False
    driver: str = "1.0"

    @property
    def ranks(self):
        return self.nodes * self.gpus_per_node


def utc(seconds):
    return (START + timedelta(seconds=seconds)).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def put(table, count, /, **columns):
    """Gives a table `count` rows. The other columns repeat their last value, if they have one."""
    assert set(columns) <= set(table), set(columns) - set(table)
    for name, old in list(table.items()):
        if isinstance(old, h5py.Group):
            put(old, count, **columns.get(name, {}))
            continue
        text = old.dtype.kind == "S"
        usual = old[-1] if len(old) else "" if text else np.nan if old.dtype.kind == "f" else 0
        values = np.broadcast_to(columns.get(name, usual), count)
        if text and values.dtype.kind == "U":
            values = np.char.encode(values, "utf-8")
        attributes = dict(old.attrs)
        del table[name]
        table[name] = values.astype("S" if text else old.dtype)
        table[name].attrs.update(attributes)


def add_link_rows(rows, **added):
    """Rates, without latencies."""
    added["latency_ms"] = [np.nan] * len(added["rank"])
    columns = {name: np.append(rows[name], values) for name, values in added.items()}
    put(rows, len(columns["rank"]), **columns)


def put_texts(group, name, texts):
    del group[name]
    group[name] = np.array([text.encode() for text in texts], dtype="S")


def put_pairs(table, pairs):
    put(table, len(pairs), name=list(pairs), value=list(pairs.values()))


class Writer:
    def __init__(self, seed, job, system):
        self.seed, self.job, self.system = seed, job, system
        self.random = np.random.default_rng(1)
        self.rank = np.arange(system.ranks)
        self.slow = self.rank == system.slow_rank

    def jitter(self, count):
        return 1 + self.system.noise * self.random.standard_normal(count)

    def speeds(self):
        return self.system.speed * np.where(self.slow, 0.7, 1) * self.jitter(self.system.ranks)

    def describe(self):
        system, job = self.system, self.job
        node, local = np.divmod(self.rank, system.gpus_per_node)
        runs = len(system.cases) * len(system.repeats) + len(system.probes)
        job.attrs.update(
            rank_count=system.ranks, node_count=system.nodes, runs_planned=runs, deck="", command=MARK
        )
        job.attrs.update(start_utc=utc(0), end_utc=utc(runs * (system.duration_s + PAUSE_S)))
        put_texts(job, "notes", [MARK])
        put_pairs(job["system"], {"name": system.name, "site": "synthetic", "interconnect": "made-up fabric"})
        identity = {"device_uuid": [f"GPU-{own:08x}" for own in self.rank], "driver": system.driver}
        identity |= {"pci_bus_id": [f"0000:{own:02x}:00.0" for own in local], "device": "made-up GPU"}
        hosts = [f"node{own:04}" for own in node]
        put(job["ranks"], system.ranks, rank=self.rank, node=node, local_rank=local, host=hosts, **identity)
        for name in ("health", *(() if system.accept else ["acceptance"])):
            del job[name]
        for name in ("tests", "probes", "retests", "retested_probes"):
            job[name].clear()

    def copy(self, folder, wanted):
        template = next(own for own in self.seed[folder].values() if wanted(own["settings"].attrs))
        name = f"{len(self.job[folder]):04}"
        self.seed.copy(template, self.job[folder], name)
        group = self.job[folder][name]
        group["settings"].attrs.update(backend="cuda", precision=self.system.precision)
        for texts in ("reasons", "notes"):
            put_texts(group, texts, [])
        return group

    def add_run(self, index, case, repeat):
        system = self.system
        flops, rate, bounds = (MODELS | SPAN_MODELS)[case.model]
        server, speaks, duration_s = case.scenario == "server", "ttft_bound_ms" in bounds, system.duration_s
        start_s = len(self.job["tests"]) * (duration_s + PAUSE_S)
        run = self.copy("tests", lambda settings: settings["model"] == ("llama-tiny" if speaks else "delay"))
        settings = {
            "model": case.model,
            "scenario": case.scenario,
            "placement": case.placement,
            "batch": case.batch,
        }
        settings |= {"duration_s": float(duration_s), "repeat": len(system.repeats)} | (
            bounds if server else {}
        )
        run["settings"].attrs.update(settings | ({"tensor_parallel": 1} if speaks else {}) | case.settings)
        share = SERVER_SHARE if server else 1
        served = np.rint(rate * share * case.speed * system.repeats[repeat] * duration_s * self.speeds())
        samples, per_s = int(served.sum()), served.sum() / duration_s
        run.attrs.update(test_index=index, repeat_index=repeat, valid=case.valid, weights="synthetic")
        run.attrs.update(
            start_utc=utc(start_s), end_utc=utc(start_s + duration_s), duration_s=float(duration_s)
        )
        run.attrs.update(requests=samples, samples=samples, samples_per_s=per_s, per_sample_flops=flops)
        run.attrs.update(tflop_per_s=per_s * flops / 1e12, utilisation=0.98 * share, residual=0.0)
        run.attrs.update(limited_by="device", limit_sentence="Made up.", clock_uncertainty_ms=0.001)
        put_texts(run, "reasons", [] if case.valid else ["a made-up reason"])
        work = {"served": served, "served_flops": served * flops, "busy_s": 0.98 * share * duration_s}
        put(
            run["ranks"], system.ranks, rank=self.rank, duration_s=duration_s, serves=True, residual=0, **work
        )
        tail_ms = 0.9 * bounds.get("latency_bound_ms", 15_000) * (1 if server else 3 * case.batch / 64)
        self.add_latencies(run, case, tail_ms, samples)
        if server:
            run.attrs["rate_offered_per_s"] = per_s
            tails = {"p99_ms": tail_ms, **({"ttft_p99_ms": 1800, "tpot_p99_ms": 90} if speaks else {})}
            tails = {name: ms * np.array([0.6, 3, 1.3, 1]) for name, ms in tails.items()}
            put(
                run["search"],
                4,
                rate_per_s=per_s * np.array([0.8, 1.1, 1.01, 1]),
                passed=[1, 0, 0, 1],
                **tails,
            )
        self.add_telemetry(run, share, samples)
        self.add_traffic(run, case, 1e3 * case.batch * system.ranks / per_s)
        if case.model in SPAN_MODELS:
            self.add_experts(run, case)

    def add_experts(self, run, case):
        """In a step, 94 dispatches and combines move 8 kB for each other rank. Half of that is useful."""
        expert, stages = (case.settings.get(f"{way}_parallel", 1) for way in ("expert", "pipeline"))
        stage, ranks = self.rank // expert % stages, self.system.ranks
        tokens = {"expert_group_nodes": -(-expert // self.system.gpus_per_node)}
        tokens |= {
            "exchanged_bytes": 8 * 10**9,
            "useful_bytes": 4 * 10**9,
            "expert_imbalance": 1 + expert / 20,
        }
        run["tokens"].attrs.update(tokens | ({"pipeline_idle_share": 0.25} if stages > 1 else {}))
        run["ranks/stage"][:] = stage if stages > 1 else np.nan
        # A later stage has more to do.
        compute_ms = 10 * (1 + stage) / self.speeds()
        steps = {"compute_ms": compute_ms, "waiting_ms": 2, "latency_ms": 1, "wire_ms": 3}
        put(run["traffic"], ranks, rank=self.rank, kind="decode", **steps)
        wire = 94 * 8000 * (expert - 1)
        rows = [
            (own, name, 94, wire, wire, wire / 2) for own in self.rank for name in ("dispatch", "combine")
        ]
        rows += [(own, "receive", 1, 0, 8000, 6000) for own in self.rank[stage > 0]]
        rows += [(own, "send", 1, 8000, 0, 6000) for own in self.rank[stage < stages - 1]]
        names = ("rank", "exchange", "count", "sent_bytes", "received_bytes", "useful_bytes")
        columns = dict(zip(names, zip(*rows, strict=True), strict=True))
        times = {f"{part}_ms": np.array(columns["count"]) * ms for part, ms in EXCHANGE_MS.items()}
        put(run["exchanges"], len(rows), kind="decode", link_bytes_per_s=40e9, **columns, **times)

    def add_latencies(self, run, case, tail_ms, samples):
        parts = [("latency", "histogram", tail_ms)]
        if "tokens" in run:
            parts += [("tokens/ttft", "ttft_histogram", 1800), ("tokens/tpot", "tpot_histogram", 90)]
            run["tokens"].attrs.update(
                output_tokens=128 * samples,
                tokens_per_s=128 * run.attrs["samples_per_s"],
                decode_bandwidth_share=0.7,
            )
        for summary, histogram, p99_ms in parts:
            # Log-normal, with its median at half of its p99.
            steps = np.linspace(-4, 4, 801)
            edges = p99_ms / 2 * 2 ** (steps / 2.326)
            weights = np.exp(-((steps[1:] - 0.005) ** 2) / 2)
            counts = np.diff(np.rint(samples * np.append(0, np.cumsum(weights)) / weights.sum()))
            bins = {"lower_ms": edges[:-1], "upper_ms": edges[1:], "count": counts}
            put(
                run[histogram],
                np.count_nonzero(counts),
                **{name: own[counts > 0] for name, own in bins.items()},
            )
            run[summary].attrs.update(p50_ms=p99_ms / 2, mean_ms=p99_ms / 2, p99_ms=float(p99_ms))
        run["stages"].attrs.update({f"{name}_ms": own * tail_ms / 200 for name, own in STAGE_SHARES.items()})
        run["stages"].attrs["transfer_ms"] += case.transfer_ms
        # As many rows as a real job of this size has.
        put(run["rank_histograms"], 32 * self.system.ranks, rank=np.repeat(self.rank, 32))
        clients = np.repeat(self.rank, 16)
        servers = (
            clients
            if case.placement == "local"
            else (clients + self.system.gpus_per_node) % self.system.ranks
        )
        put(run["traces"], clients.size, rank=clients, server=servers, stages={"transfer_ms": tail_ms / 20})

    def add_telemetry(self, run, share, samples):
        system = self.system
        points = min(max(2**17 // system.ranks, 16), 128)
        times_s = np.tile(np.arange(1, points + 1) * system.duration_s / points, system.ranks)
        slow, count = np.repeat(self.slow, points), points * system.ranks
        columns = {
            "utilisation": 0.98 * share * np.minimum(self.jitter(count), 1),
            "power_w": next(iter(system.watts.values()), np.nan) * self.jitter(count),
            "core_clock_mhz": np.where(slow, 1200, 1700) * self.jitter(count),
            "temperature_c": np.where(slow, 88, 65) * self.jitter(count) - 20 * np.exp(-times_s / 60),
            "throttle_reasons": np.where(slow & (times_s > system.duration_s / 4), 0x40, 0x4),
        }
        put(run["series"], count, rank=np.repeat(self.rank, points), time_s=times_s, **columns)
        watts = np.array(list(system.watts.values())) * system.ranks
        totals = {"mean_w": watts, "idle_w": watts / 8, "energy_j": watts * system.duration_s}
        names = {
            "scope": list(system.watts),
            "meter": "made-up",
            "method": "counter",
            "devices": system.ranks,
        }
        put(run["energy"], len(watts), per_sample_j=totals["energy_j"] / samples, **totals, **names)
        put(run["meters"], 0)

    def add_traffic(self, run, case, whole_ms):
        system, batch_bytes = self.system, 150_528 * case.batch
        wire_ms = 1e3 * batch_bytes / system.link_bytes_per_s
        link = {"link_latency_ms": system.link_latency_ms, "link_bytes_per_s": system.link_bytes_per_s}
        times = {"whole_ms": whole_ms, "wire_ms": wire_ms, "whole_utilisation": wire_ms / whole_ms}
        travels = case.placement == "spread"
        columns = {"rank": self.rank, "kind": "batch", "received_bytes": batch_bytes, **link, **times}
        put(run["traffic"], system.ranks if travels else 0, **(columns if travels else {}))
        put(run["exchanges"], 0)

    def add_probe(self, index, kind):
        system, ranks = self.system, self.system.ranks
        probe = self.copy("probes", lambda settings: settings["probe"] == kind)
        probe.attrs.update(test_index=index, valid=True)
        if kind == "gemm":
            rates = np.concatenate([GEMM_TFLOP_PER_S * share * self.speeds() for share in (1, 0.1)])
            figures = np.repeat([f"gemm-{system.precision}", "gemm-fp64"], ranks)
            put(probe["rows"], 2 * ranks, rank=np.tile(self.rank, 2), figure=figures, tflop_per_s=rates)
        elif kind == "memory":
            put(
                probe["rows"],
                ranks,
                rank=self.rank,
                figure="memory-read",
                bytes_per_s=3e12 * self.jitter(ranks),
            )
        elif kind == "links":
            self.add_links(probe["rows"])

    def add_links(self, rows):
        system, each = self.system, self.system.gpus_per_node
        within = {(rank, rank - rank % each + other) for rank in range(system.ranks) for other in range(each)}
        steps = (each, -each, system.nodes // 2 * each)
        between = {(rank, (rank + step) % system.ranks) for rank in range(system.ranks) for step in steps}
        pairs = sorted(pair for pair in within | between if pair[0] != pair[1])
        senders, receivers = np.array(pairs).T
        near = senders // each == receivers // each
        rates = system.link_bytes_per_s * np.where(near, 8, 1) * self.jitter(len(pairs))
        rates *= [0.5 if pair == system.slow_link else 1 for pair in pairs]
        latencies = system.link_latency_ms * np.where(near, 0.4, 1) * self.jitter(len(pairs))
        figures = np.where(near, "link-within-node", "link-between-nodes")
        put(
            rows,
            len(pairs),
            rank=senders,
            peer=receivers,
            figure=figures,
            bytes_per_s=rates,
            latency_ms=latencies,
        )


def write(seed_file, file, system):
    shutil.copyfile(seed_file, file)
    with h5py.File(seed_file) as seed, h5py.File(file, "r+") as job:
        writer = Writer(seed, job, system)
        writer.describe()
        for (index, case), repeat in itertools.product(enumerate(system.cases), range(len(system.repeats))):
            writer.add_run(index, case, repeat)
        for index, kind in enumerate(system.probes, len(system.cases)):
            writer.add_probe(index, kind)
    subprocess.run([os.environ["HPINFER_REJUDGE"], file], check=True)
    return file


def troubled(nodes, gpus_per_node=4):
    """An acceptance run that finds a hot GPU and a slow link."""
    faults = {
        "slow_rank": (2 * nodes // 3) * gpus_per_node + 1,
        "slow_link": (0, gpus_per_node),
        "noise": 0.01,
    }
    probes = ("gemm", "memory", "links", "collectives")
    return System("synthetic cluster", nodes, gpus_per_node, probes=probes, accept=True, **faults)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seed", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--nodes", type=int, required=True)
    parser.add_argument("--count", type=int, default=1)
    options = parser.parse_args()
    for number in range(options.count):
        made_up = System(
            **vars(troubled(options.nodes)) | {"name": f"synthetic {number}", "speed": 1.03**number}
        )
        write(options.seed, options.folder / f"synthetic-{number}.h5", made_up)
