"""llama.cpp on the weights of a Hugging Face folder."""

import importlib.util
import json
import shutil
import statistics
import subprocess
from pathlib import Path

GGUF_TYPES = {"fp32": "F32", "fp16": "F16", "bf16": "BF16", "int8": "Q8_0"}


def program() -> str | None:
    own = Path(__file__).resolve().parents[3] / ".deps/llama-bench/build/bin"
    return shutil.which("llama-bench", path=own) or shutil.which("llama-bench")


def installed() -> bool:
    return bool(program() and importlib.util.find_spec("gguf"))


class LlamaCpp:
    def __init__(self, folder: Path, converted: Path, precision: str, threads: int) -> None:
        from comparison.peers.gguf_file import write_gguf

        self.name = f"llama.cpp {GGUF_TYPES[precision]}"
        write_gguf(folder, converted, GGUF_TYPES[precision])
        self.command = [str(program()), "--model", str(converted), "--threads", str(threads)]
        self.runs: list[list[float]] = []  # the tokens per second of each kind of attention

    def tokens_per_s(self, phase: str, tokens: int, steps: int) -> float:
        """The better of its two kinds of attention."""
        work = {
            "prefill": ["--n-prompt", str(tokens), "--n-gen", "0"],
            "decode": ["--n-prompt", "0", "--n-depth", str(tokens), "--n-gen", str(steps)],
        }
        options = [*work[phase], "--flash-attn", "0,1", "--repetitions", "1", "--output", "json"]
        tests = json.loads(subprocess.check_output([*self.command, *options], stderr=subprocess.DEVNULL))
        self.runs.append([float(test["avg_ts"]) for test in tests])
        return max(self.runs[-1])

    def better_kind(self) -> list[float]:
        """Each run's rate with the kind that was better over all runs. Noise does not raise these."""
        return list(max(zip(*self.runs, strict=True), key=statistics.geometric_mean))
