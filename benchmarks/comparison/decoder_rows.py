"""A language model's prefill and decode: against llama.cpp on the CPU, and against the ceilings."""

import statistics
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from comparison.bare import bare_engine
from comparison.contests import winners
from comparison.figures import Figure, interleave, ratio
from comparison.machine import Machine
from comparison.peers import llama_cpp
from comparison.roofline import profile_table

GPU_MODEL = "llama3.1-8b"
PROMPT_TOKENS = {"cpu": 256, "cuda": 1024}
CACHED_TOKENS = {"cpu": 64, "cuda": 800}


def steps(
    machine: Machine, cpu_model: Callable[[Path], Path], phase: str, precision: str, batch: int, profile: bool
) -> Iterator[Figure | str]:
    tokens = (PROMPT_TOKENS if phase == "prefill" else CACHED_TOKENS)[machine.backend]
    step_tokens = batch * (tokens if phase == "prefill" else 1)
    with ExitStack() as running:
        model, peer = GPU_MODEL, None
        if not machine.on_gpu:
            scratch = Path(running.enter_context(TemporaryDirectory()))
            model = str(cpu_model(scratch))
            if machine.with_peers and llama_cpp.installed():
                peer = llama_cpp.LlamaCpp(Path(model), scratch / "model.gguf", precision, machine.threads)
            elif machine.with_peers:
                yield "  llama.cpp is left out: it is not installed"
        options = {"model": model, "precision": precision, "phase": phase, "tokens": tokens, "batch": batch}
        bare = running.enter_context(bare_engine(machine, **options))
        yield from winners(bare.ask("plans"))
        count = bare.launches_in(machine.seconds)
        ops = bare.ask("profile")

        def ours(_: int) -> float:
            return count * step_tokens / bare.seconds(range(count))

        def ceiling(_: int) -> float:
            """The tokens per second that memory or arithmetic allows."""
            if phase == "decode":
                return float(step_tokens * bare.ask("bandwidth") / sum(op["bytes"] for op in ops))
            return float(step_tokens * machine.gemm_rate(precision) / sum(op["operations"] for op in ops))

        sides = [ours, ceiling]
        if peer:
            sides.append(lambda _: peer.tokens_per_s(phase, tokens, count))
        rates, most, *theirs = interleave(max(2, machine.pairs // 2), *sides)
        yield Figure("tokens/s", statistics.geometric_mean(rates), f"batch {batch}, {tokens} tokens each")
        yield ratio(
            f"share of {'memory bandwidth' if phase == 'decode' else 'the GEMM rate'}",
            rates,
            most,
            "tokens/s",
        )
        if peer:
            yield ratio(f"over {peer.name}", rates, theirs[0], "tokens/s")
            yield ratio("over its better kind of attention alone", rates, peer.better_kind(), "tokens/s")
        if profile:
            yield profile_table(machine, bare)
