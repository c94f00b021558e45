"""What a second pipeline stage on a second core adds, in Offline."""

import json
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from comparison.figures import Figure, interleave, ratio
from comparison.machine import Machine, NotMeasured, bound_to, usable_cores

# Small enough to load and check in seconds, and too large for a cache.
CONFIG = {
    "model_type": "mixtral",
    "num_hidden_layers": 8,
    "hidden_size": 512,
    "intermediate_size": 512,
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
    "num_local_experts": 16,
    "num_experts_per_tok": 4,
    "vocab_size": 4096,
    "max_position_embeddings": 2048,
    "hidden_act": "silu",
    "rms_norm_eps": 1e-5,
    "rope_theta": 10000.0,
}
INPUT_TOKENS, OUTPUT_TOKENS = 128, 16


def two_stages(machine: Machine, precision: str) -> Iterator[Figure]:
    cores = usable_cores()
    if len(cores) < 2:
        raise NotMeasured("two stages need two cores")
    with TemporaryDirectory() as folder:
        Path(folder, "config.json").write_text(json.dumps(CONFIG))
        keys = {"model": folder, "weights": "seeded", "precision": precision, "duration": 4 * machine.seconds}
        keys |= {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}

        def tokens_per_s(stages: int) -> float:
            with bound_to(cores[:stages]):
                [test] = machine.run(stages, pipeline_parallel=stages, **keys).tests
            return float(test["tokens_per_s"])

        two, one = interleave(
            max(2, machine.pairs // 2), lambda _: tokens_per_s(2), lambda _: tokens_per_s(1)
        )
    yield ratio("two stages on two cores over one on one", two, one, "tokens/s")
