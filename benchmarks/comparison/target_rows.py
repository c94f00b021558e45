"""Whole runs on a GPU, long enough for it to get hot, with the output check on."""

from collections.abc import Callable, Iterator
from functools import partial

from comparison.batch_rows import server_share
from comparison.decoder_rows import GPU_MODEL
from comparison.figures import Figure
from comparison.machine import Machine

SECONDS = 30


def sustained(machine: Machine, model: str, precision: str, **options: str) -> Iterator[Figure]:
    [test] = machine.run(1, model=model, precision=precision, duration=SECONDS, **options).tests
    key, unit = ("tokens_per_s", "tokens/s") if test["tokens_per_s"] else ("samples_per_s", "samples/s")
    detail = f"batch {test['settings']['batch']}, {test['duration_s']:.0f} s, residual {test['residual']:.3f}"
    yield Figure(f"Offline, {unit}", test[key], detail)


def rows_for(machine: Machine, offered: list[str]) -> dict[str, Callable[[], Iterator[Figure]]]:
    rows: dict[str, Callable[[], Iterator[Figure]]] = {}
    if "int8" in offered:
        rows["target-resnet50-int8"] = partial(sustained, machine, "resnet50", "int8")
    if "fp8" not in offered:
        return rows
    for model in ("resnet50", "bert-large", GPU_MODEL):
        rows[f"target-{model}-fp8"] = partial(sustained, machine, model, "fp8")
        rows[f"target-server-{model}-fp8"] = partial(server_share, machine, model, "fp8", SECONDS)
    # These two are not official.
    rows["target-bert-large-fp8-attention"] = partial(
        sustained, machine, "bert-large", "fp8", attention_precision="fp8"
    )
    rows[f"target-{GPU_MODEL}-fp8-cache"] = partial(sustained, machine, GPU_MODEL, "fp8", kv_cache="fp8")
    return rows
