"""Every layout of moe-tiny, and how to tell that it agrees with one rank."""

import json
from itertools import product

PROMPTS = [[7, 500, 9, 10, 64], [3, 1], [100, 200, 300]]


def layouts_of(*sizes):
    """Tensor, expert and pipeline counts whose product is one of `sizes`."""
    counts = product((1, 2, 4, 8), (1, 2, 4, 8), (1, 2, 3, 4))
    return [
        (tensor, expert, stages) for tensor, expert, stages in counts if tensor * expert * stages in sizes
    ]


def write_deck(folder, layouts, output_tokens, model="moe-tiny"):
    """There are fewer prompts than replicas in some layouts, so that those take empty steps."""
    (folder / "prompts.jsonl").write_text("".join(f"{prompt}\n" for prompt in PROMPTS))
    defaults = {"model": model, "mode": "accuracy", "inputs": "prompts.jsonl", "precision": "fp32"}
    defaults |= {"output_tokens": output_tokens, "batch": 2, "weights": "seeded"}
    text = "[defaults]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in defaults.items())
    for tensor, expert, stages in layouts:
        text += f"[[test]]\ntensor_parallel = {tensor}\nexpert_parallel = {expert}\n"
        text += f"pipeline_parallel = {stages}\n"
    (folder / "deck.toml").write_text(text)
    return folder / "deck.toml"


def tokens_by_test(predictions):
    by_test = {}
    for line in map(json.loads, predictions.read_text().splitlines()):
        by_test.setdefault(line["test"], []).append(line["tokens"])
    return list(by_test.values())


def assert_agrees(job, predictions, layouts, tokens_of_one_rank):
    assert job.status == 0, job.stdout + job.stderr
    assert tokens_by_test(predictions) == [tokens_of_one_rank] * len(layouts)
    for test, (tensor, _, stages) in zip(job.result["tests"], layouts, strict=True):
        assert test["residual"] < 1e-3
        assert test["tokens"]["replicas"] == job.result["ranks"] // (tensor * stages)
