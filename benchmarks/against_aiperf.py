"""hpinfer against NVIDIA's AIPerf: both load one server on loopback, in turns.

It needs two idle cores and `source build/env.sh`. The server has one core, and the client the other. The
first run installs AIPerf (1.2 GB) into .deps/, and downloads a tokenizer. AIPerf's GPU telemetry and server
metrics are off, since they call other ports, and its own processes talk over Unix sockets. The parts:

steady   llama.cpp under `--scenario users`. Left to itself, AIPerf starts all users at once, so that they
         stay in a convoy, and it counts the drain. Its ramp goes by the clock, and puts some users into the
         same step of the server for good, which can double TTFT. So it gets `--prefill-concurrency 1`: users
         start one after another, and then stay apart without waiting, if an answer has over two tokens for
         each user. Its figures are taken from its own record of each request, over whole rounds of answers
         between the filling and the drain. AIPerf takes some milliseconds to send a user's next request, and
         so misses the server's next step. hpinfer's users think for that long, unless `--no-pause` is given.
convoy   llama.cpp under `--scenario offline`, against AIPerf as it comes: the same number of requests, all
         users at once, and the figures of its own summary. It runs only if named.
instant  A server that answers at once, so that each client shows the tokens/s that it can carry on one core.

Both clients send prompts of the same length, ask for the same number of tokens with `ignore_eos`, and use the
server's count of them. No prompt is cached. The order is BAAB, so that a steady drift of the machine cancels.
One of AIPerf's processes spins while all users wait. So that this slows llama.cpp no more under one client
than under the other, the client's core is kept busy under both. On one core, it also lowers AIPerf's rate.

conda-forge's llama.cpp makes about 30 tokens/s of SmolLM2-135M on a core, so one answer to each of 16 users
would take minutes. The model therefore has SmolLM2's tokenizer and chat template, but small layers with
seeded weights. `--whole-model` takes the real weights, which need shorter prompts and more `--seconds`.

Each of llama.cpp's steps is held to a fixed time by paced_llama.cpp, since the server's own speed changes
from run to run by more than the 5% in question. `--unpaced` leaves that out, and needs many more `--pairs`.
"""

import argparse
import itertools
import json
import math
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
DEPS = HERE.parent / ".deps"
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROTOCOLS = {"completions": "openai", "chat": "openai-chat"}
AGREEMENT = 0.05
TIMES_AIPERFS_RATE = {"completions": 40, "chat": 30}
SERVER_CORE, CLIENT_CORE = -1, 0


@dataclass(frozen=True)
class Load:
    url: str
    api: str
    users: int
    input_tokens: int
    output_tokens: int
    seconds: float


@dataclass(frozen=True)
class Figures:
    ttft_ms: float
    tpot_ms: float
    tokens_per_s: float
    input_tokens: float
    requests: int
    pause_s: float = 0  # from the end of an answer to the user's next request


Pairs = list[tuple[Figures, Figures]]
Row = list[str]


def on_core(index: int, command: Sequence[object]) -> list[str]:
    return ["taskset", "--cpu-list", str(sorted(os.sched_getaffinity(0))[index]), *map(str, command)]


def output_of(command: Sequence[str | Path], **variables: str) -> str:
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stdout[-4000:]}{done.stderr[-4000:]}")
    return done.stdout


@contextmanager
def serving(command: Sequence[object], log: Path) -> Iterator[tuple[str, int]]:
    """Gives the server's URL and its process id."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with (
        log.open("w") as file,
        subprocess.Popen(
            on_core(SERVER_CORE, [*command, "--port", port]), stdout=file, stderr=file
        ) as server,
    ):
        try:
            deadline = time.monotonic() + 120
            while server.poll() is None and time.monotonic() < deadline:
                with suppress(OSError):
                    direct.open(f"{url}/health", timeout=10).close()
                    break
                time.sleep(0.1)
            else:
                sys.exit(f"The server did not start:\n{log.read_text()[-4000:]}")
            yield url, server.pid
        finally:
            server.kill()


@contextmanager
def busy_client_core() -> Iterator[None]:
    """A loop that gives way to any other process. Virtual cores may share a real one."""
    loop = ["chrt", "--idle", "0", sys.executable, "-c", "while True: pass"]
    with subprocess.Popen(on_core(CLIENT_CORE, loop)) as process:
        try:
            yield
        finally:
            process.kill()


def cpu_s_of(process: int) -> float:
    user, system = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def median_pause_s(records: list[dict[str, Any]], users: int) -> float:
    starts, ends = (
        sorted(record["metadata"][name] for record in records)
        for name in ("request_start_ns", "request_end_ns")
    )
    return (
        float(statistics.median(start - end for start, end in zip(starts[users:], ends, strict=False))) / 1e9
    )


def steady_figures(records: list[dict[str, Any]], users: int) -> Figures:
    """Of AIPerf's records. The first round of answers is the filling, and the last is the drain."""
    records = sorted(records, key=lambda record: record["metadata"]["request_end_ns"])
    before, *inside = records[users - 1 : -users]
    window_s = (inside[-1]["metadata"]["request_end_ns"] - before["metadata"]["request_end_ns"]) / 1e9

    def mean(metric: str) -> float:
        return statistics.fmean(record["metrics"][metric]["value"] for record in inside)

    return Figures(
        ttft_ms=mean("time_to_first_token"),
        tpot_ms=mean("inter_token_latency"),
        tokens_per_s=len(inside) * mean("output_sequence_length") / window_s,
        input_tokens=mean("input_sequence_length"),
        requests=len(inside),
        pause_s=median_pause_s(records, users),
    )


@dataclass(frozen=True)
class Clients:
    aiperf: Path
    folder: Path

    def run_hpinfer(self, load: Load, scenario: str, pause_s: float = 0) -> Figures:
        result = self.folder / "result.h5"
        command = f"""hpinfer run --endpoint {load.url} --protocol {PROTOCOLS[load.api]} --scenario {scenario}
            --concurrency {load.users} --input-tokens {load.input_tokens} --output-tokens {load.output_tokens}
            --duration {load.seconds} --overwrite -o""".split()
        thinking = ["--think-time", f"{pause_s:.6f}"] if pause_s else []
        output_of(on_core(CLIENT_CORE, [*command, result, *thinking]))
        (test,) = json.loads(output_of(["hpinfer", "show", result, "--json"]))["tests"]
        return Figures(
            ttft_ms=test["ttft_ms"]["mean"],
            # An answer that comes at once has none.
            tpot_ms=test["tpot_ms"]["mean"] if test["tpot_ms"] else 0,
            tokens_per_s=test["tokens_per_s"],
            input_tokens=test["tokens"]["mean_input_tokens"],
            requests=test["requests"],
            pause_s=pause_s,
        )

    def run_aiperf(self, load: Load, options: str) -> tuple[dict[str, Any], Path]:
        """Gives its summary, and the file of its records."""
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        command: list[object] = [self.aiperf, "profile", "--no-gpu-telemetry", "--no-server-metrics"]
        command += ["--zmq-ipc-path", folder, "--artifact-dir", folder]
        command += f"""--url {load.url} --model m --endpoint-type {load.api} --streaming --ui none
            --tokenizer {MODEL} --use-server-token-count --random-seed 1 --workers-max 1
            --concurrency {load.users} --isl {load.input_tokens} --osl {load.output_tokens}
            --extra-inputs ignore_eos:true temperature:0 cache_prompt:false {options}""".split()
        if load.api == "chat":
            command.append("--apply-chat-template")
        output_of(on_core(CLIENT_CORE, command), HF_HUB_OFFLINE="1")
        summary = json.loads((folder / "profile_export_aiperf.json").read_text())
        if summary["error_summary"]:
            sys.exit(f"Some of AIPerf's requests failed: {summary['error_summary']}")
        return summary, folder / "profile_export.jsonl"

    def aiperf_as_it_comes(self, load: Load, options: str) -> Figures:
        summary, _ = self.run_aiperf(load, f"--export-level summary {options}")
        return Figures(
            ttft_ms=summary["time_to_first_token"]["avg"],
            tpot_ms=summary["inter_token_latency"]["avg"],
            tokens_per_s=summary["output_token_throughput"]["avg"],
            input_tokens=summary["input_sequence_length"]["avg"],
            requests=round(summary["request_count"]["avg"]),
        )

    def aiperf_when_steady(self, load: Load, options: str, answer_s: float) -> Figures:
        rounds = 2 + math.ceil(load.seconds / answer_s)
        options += f" --prefill-concurrency 1 --request-count {rounds * load.users}"
        _, file = self.run_aiperf(load, options)
        return steady_figures([json.loads(line) for line in file.read_text().splitlines()], load.users)


def in_turns(
    load: Load, count: int, ours: Callable[[float], Figures], theirs: Callable[[Figures], Figures]
) -> Pairs:
    """AIPerf's run is sized from hpinfer's latest, and hpinfer's is given the pause of AIPerf's latest."""
    pairs: Pairs = []
    own = ours(0)
    for number in range(count):
        if number % 2 == 0:
            other = theirs(own)
            own = ours(other.pause_s)
        else:
            own = ours(other.pause_s)
            other = theirs(own)
        pairs.append((own, other))
        for name, figures in (("hpinfer", own), ("AIPerf", other)):
            print(
                f"{load.api}, {load.users} users, {name}: TTFT {figures.ttft_ms:.1f} ms, TPOT "
                f"{figures.tpot_ms:.2f} ms, {figures.tokens_per_s:.1f} tokens/s, {figures.requests} "
                f"requests, pause {figures.pause_s * 1e3:.1f} ms",
                file=sys.stderr,
            )
    return pairs


def compared(pairs: Pairs, figure: str, digits: int) -> tuple[float, Row]:
    """The ratio of the means; and the means, with that ratio and the range of the pairs' own."""
    own, other = ([getattr(pair[side], figure) for pair in pairs] for side in (0, 1))
    ratios = [a / b for a, b in zip(own, other, strict=True)]
    ratio = sum(own) / sum(other)
    means = [f"{statistics.mean(values):,.{digits}f}" for values in (own, other)]
    return ratio, [*means, f"{ratio:.3f} ({min(ratios):.3f} to {max(ratios):.3f})"]


def print_table(title: str, heading: Row, rows: list[Row]) -> None:
    lines = ["| " + " | ".join(row) + " |" for row in [heading, *rows]]
    print(f"\n{title}\n", lines[0], "|---" * len(heading) + "|", *lines[1:], sep="\n", flush=True)


def agreement_rows(clients: Clients, load: Load, part: str, options: argparse.Namespace) -> Iterator[Row]:
    def ours(pause_s: float) -> Figures:
        scenario = "users" if part == "steady" else "offline"
        return clients.run_hpinfer(load, scenario, 0 if options.no_pause else pause_s)

    def theirs(own: Figures) -> Figures:
        # llama.cpp closes a connection after each stream, and AIPerf may fail a request by using it again.
        no_reuse = "--connection-reuse-strategy never"
        if part == "convoy":
            return clients.aiperf_as_it_comes(load, f"{no_reuse} --request-count {own.requests}")
        answer_s = (own.ttft_ms + own.tpot_ms * (load.output_tokens - 1)) / 1e3
        return clients.aiperf_when_steady(load, no_reuse, answer_s)

    pairs = in_turns(load, options.pairs, ours, theirs)
    for title, figure, digits in [
        ("Prompt tokens", "input_tokens", 0),
        ("TTFT, ms", "ttft_ms", 1),
        ("TPOT, ms", "tpot_ms", 2),
        ("Tokens/s", "tokens_per_s", 1),
    ]:
        ratio, cells = compared(pairs, figure, digits)
        yield [load.api, str(load.users), title, *cells, "yes" if abs(ratio - 1) <= AGREEMENT else "NO"]


def compare_on_llama_cpp(clients: Clients, options: argparse.Namespace, part: str) -> None:
    slots = max(options.users)
    context = slots * (options.input_tokens + options.output_tokens + 64)
    command = [options.llama_server, "--model", clients.folder / "model.gguf"]
    command += f"""--alias m --host 127.0.0.1 --offline --threads 1 --threads-http {slots + 4}
        --flash-attn off --parallel {slots} --ctx-size {context}
        --no-cache-prompt --cache-ram 0 --slot-prompt-similarity 0""".split()
    if not options.unpaced:
        library = clients.folder / "paced_llama.so"
        output_of(["g++", "-O2", "-shared", "-fPIC", HERE / "paced_llama.cpp", "-o", library])
        command = ["env", f"LD_PRELOAD={library}", *command]
    rows: list[Row] = []
    with serving(command, clients.folder / "server.log") as (url, _), busy_client_core():
        base = Load(url, "completions", slots, options.input_tokens, options.output_tokens, options.seconds)
        # So that every slot has touched its memory.
        clients.run_hpinfer(replace(base, seconds=0.1), "offline")
        for api, users in itertools.product(options.apis, options.users):
            rows += agreement_rows(clients, replace(base, api=api, users=users), part, options)
    heading = ["API", "Users", "Mean", "hpinfer", "AIPerf", "Ratio (range)", f"Within {AGREEMENT:.0%}"]
    print_table(f"llama.cpp, {part}", heading, rows)


def rate_row(clients: Clients, load: Load, server: int, count: int) -> Row:
    server_busy = []

    def ours(_pause_s: float) -> Figures:
        before_s = cpu_s_of(server)
        figures = clients.run_hpinfer(load, "offline")
        server_busy.append((cpu_s_of(server) - before_s) / load.seconds)
        return figures

    pairs = in_turns(
        load, count, ours, lambda _: clients.aiperf_as_it_comes(load, f"--benchmark-duration {load.seconds}")
    )
    ratio, cells = compared(pairs, "tokens_per_s", 0)
    target = TIMES_AIPERFS_RATE[load.api]
    return [load.api, *cells, f"{target}: {'yes' if ratio >= target else 'NO'}", f"{max(server_busy):.0%}"]


def compare_on_instant_server(clients: Clients, options: argparse.Namespace) -> None:
    with serving([sys.executable, HERE / "instant_server.py"], clients.folder / "server.log") as (
        url,
        server,
    ):
        loads = [Load(url, api, 16, 128, 128, options.seconds / 2) for api in options.apis]
        rows = [rate_row(clients, load, server, options.pairs) for load in loads]
    heading = ["API", "hpinfer", "AIPerf", "Ratio (range)", "Target met", "Server busy under hpinfer"]
    print_table("Tokens/s from an instant server: 16 users, 128 tokens in and 128 out", heading, rows)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--parts", nargs="+", choices=["steady", "convoy", "instant"], default=["steady", "instant"])
    add("--apis", nargs="+", choices=list(PROTOCOLS), default=list(PROTOCOLS))
    add("--users", nargs="+", type=int, default=[1, 4, 16], help="of llama.cpp")
    add("--input-tokens", type=int, default=1024, help="to llama.cpp")
    add("--output-tokens", type=int, default=96, help="from llama.cpp")
    add("--seconds", type=float, default=16, help="of each window; the instant server gets half")
    add("--pairs", type=int, default=2, help="of runs for each row; an even number cancels drift")
    add("--whole-model", action="store_true", help=f"serve the real weights of {MODEL}")
    add("--unpaced", action="store_true", help="let llama.cpp's steps take their own time")
    add("--no-pause", action="store_true", help="let hpinfer's users send their next request at once")
    add("--llama-server", type=Path, default=DEPS / "llama.cpp/bin/llama-server")
    add("--aiperf", type=Path, help="the program, if AIPerf 0.13 is already installed")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    if len(os.sched_getaffinity(0)) < 2:
        sys.exit("The comparison needs two cores.")
    installs = f"{'install_test_python' if options.aiperf else 'install_aiperf'}; install_test_servers"
    subprocess.run(
        ["bash", "-c", f'source "$0"; {installs}', HERE.parent / "scripts/lib/packages.sh"], check=True
    )
    with tempfile.TemporaryDirectory() as name:
        clients = Clients(options.aiperf or DEPS / "aiperf/bin/aiperf", Path(name))
        # This also puts the tokenizer into the cache, where AIPerf reads it.
        convert = [DEPS / "python/bin/python", HERE / "chat_model.py", clients.folder / "model.gguf"]
        output_of([*convert, MODEL, "whole" if options.whole_model else "small"], PYTHONPATH=f"{DEPS}/kserve")
        for part in options.parts:
            if part == "instant":
                compare_on_instant_server(clients, options)
            else:
                compare_on_llama_cpp(clients, options, part)


if __name__ == "__main__":
    main()
