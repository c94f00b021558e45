"""Results of closed loops, with round figures that the tests can work with by hand."""

import shutil
from dataclasses import dataclass, field, replace

import h5py
import numpy as np
from synthetic import Case, System, Writer, put, put_texts

DURATION_S = 100
OLLAMA = {"protocol": "openai-chat", "endpoint": "http://chat.internal:11434", "backend": "remote"}
OLLAMA |= {"model": "meta-llama/Llama-3.1-8B-Instruct", "served_model": "meta-llama/Llama-3.1-8B-Instruct"}
OLLAMA |= {"placement": "endpoint", "precision": "auto", "transport": "http"}


@dataclass(frozen=True)
class Point:
    users: int
    tokens_per_s: float
    tpot_ms: float | None
    ttft_ms: float
    tensor: int = 1
    steady: bool = True
    repeat: int = 0  # above 0, it is another run of the test before it
    queue_ms: float = 0
    mean_output_tokens: float | None = None  # where the server ended early
    met_share: float | None = None
    settings: dict = field(default_factory=dict)


def alike(points, **differences):
    return tuple(replace(point, **differences) for point in points)


# Eight GPUs. Past 256 users, the copies that are not split are full and the rest wait.
UNSPLIT = (
    Point(8, 780, 10, 100),
    Point(64, 3_900, 16, 150),
    Point(128, 6_200, 20, 200),
    Point(256, 6_400, 40, 400),
    Point(512, 6_400, 40, 40_000, queue_ms=39_600),
)
SPLIT = alike(
    (
        Point(2, 390, 5, 50),
        Point(32, 3_000, 10, 100),
        Point(96, 3_800, 25, 1_200),
        Point(192, 3_800, 50, 1_500),
    ),
    tensor=4,
)
SERVER = alike((Point(1, 80, 12.5, 200), Point(16, 600, 25, 500), Point(32, 620, 50, 900)), settings=OLLAMA)


def _add_table(parent, name, **columns):
    parent.pop(name, None)
    table = parent.create_group(name)
    for column, values in columns.items():
        table[column] = np.array(values, dtype="S" if isinstance(values[0], str) else None)


def _make_outside(run, point):
    for name in ("tensor_parallel", "expert_parallel", "pipeline_parallel"):
        run["settings"].attrs.pop(name, None)
    run.attrs.pop("serving_devices")
    if "server_gpus" in point.settings:
        run.attrs["serving_devices"] = point.settings["server_gpus"]
    put(run["energy"], 0)
    endpoint = run.create_group("endpoint")
    endpoint.attrs["software"] = "made-up"
    if point.mean_output_tokens:
        doubt = {"url": [OLLAMA["endpoint"]], "kind": ["ended-early"], "count": [7], "example": ["a secret"]}
        _add_table(endpoint, "doubts", **doubt)


def _make_closed_loop(run, point, devices):
    settings, tokens = run["settings"].attrs, run["tokens"]
    length = (
        point.mean_output_tokens or (settings["output_tokens"] + settings.get("most_output_tokens", 1000)) / 2
    )
    answers_per_s = point.tokens_per_s / length
    # As in a real window, the answers that ended in it are a little off the tokens that came in it.
    samples = int(answers_per_s * DURATION_S) + 1
    flops = run.attrs["per_sample_flops"]
    served = np.eye(len(run["ranks/rank"]))[0] * samples
    run["ranks/served"][:], run["ranks/served_flops"][:] = served, served * flops
    run.attrs.update(requests=samples, samples=samples, samples_per_s=answers_per_s, serving_devices=devices)
    run.attrs.update(tflop_per_s=answers_per_s * flops / 1e12, repeat_index=point.repeat)
    tokens.attrs.update(
        output_tokens=round(point.tokens_per_s * DURATION_S), replicas=devices // point.tensor
    )
    tokens.attrs.update(tokens_per_s=float(point.tokens_per_s), mean_output_tokens=float(length))
    tokens.attrs["mean_input_tokens"] = float(settings["input_tokens"])
    run["stages"].attrs["queue_ms"] = float(point.queue_ms)
    tokens["ttft"].attrs["p90_ms"] = float(point.ttft_ms)
    if point.tpot_ms:
        tokens["tpot"].attrs["p90_ms"] = float(point.tpot_ms)
        tokens.require_group("token_gap").attrs.update(p50_ms=1.0 * point.tpot_ms, p99_ms=3.0 * point.tpot_ms)
        tokens.require_group("longest_gap").attrs["p90_ms"] = 5.0 * point.tpot_ms
    else:
        for name in ("tpot", "token_gap", "longest_gap"):
            tokens.pop(name, None)
    run.create_group("users").attrs.update(steady=point.steady, fill_s=20.0)
    put_texts(run, "reasons", [] if point.steady else ["the rate drifted"])
    if point.met_share is not None:
        rates = {"requests_per_s": answers_per_s, "tokens_per_s": point.tokens_per_s}
        goodput = {name: point.met_share * rate for name, rate in rates.items()}
        run.create_group("goodput").attrs.update(goodput, met_share=point.met_share)


def write(seed_file, file, points, name="campus", nodes=2, skipped=0):
    """Four GPUs on a node, each at 500 W. Lengths are 1000 in and 1000 out, unless a point has others."""
    system = System(name, nodes, 4, cases=points, duration_s=DURATION_S, probes=())
    shutil.copyfile(seed_file, file)
    with h5py.File(seed_file) as seed, h5py.File(file, "r+") as job:
        writer, index = Writer(seed, job, system), -1
        writer.describe()
        for point in points:
            index += point.repeat == 0
            settings = {"concurrency": point.users, "tensor_parallel": point.tensor}
            settings |= {"input_tokens": 1000, "output_tokens": 1000} | point.settings
            # Like hpinfer's own choice, the batch follows the users.
            case = Case("llama3.1-8b", "users", "spread", point.users, valid=point.steady, settings=settings)
            writer.add_run(index, case, 0)
            run = job["tests"][f"{len(job['tests']) - 1:04}"]
            _make_closed_loop(run, point, system.ranks)
            if "protocol" in point.settings:
                _make_outside(run, point)
        if skipped:
            places = list(range(index + 1, index + 1 + skipped))
            _add_table(job, "skipped", test_index=places, reason=["saturated"] * skipped)
    return file
