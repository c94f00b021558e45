"""Mixtures of experts and pipelines on emulated GPUs."""

import json
import os
import subprocess

import pytest
from layouts import assert_agrees, layouts_of, tokens_by_test, write_deck

OUTPUT_TOKENS = 2
# Our own plans for experts take some 25 times as long to emulate as the others. `cuda_emulated` tests them.
QUICK_PLANS = {"HPINFER_DISABLE": "few-rows,warp-tiles,warpgroup-tiles"}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """A narrow twin of moe-tiny, which has all its layouts. LAYOUT_MODEL=moe-tiny takes five minutes."""
    folder = tmp_path_factory.mktemp("narrow")
    config = {"model_type": "qwen3_moe", "num_hidden_layers": 4, "hidden_size": 32, "vocab_size": 512}
    config |= {"num_attention_heads": 8, "num_key_value_heads": 8, "head_dim": 32, "norm_topk_prob": True}
    config |= {"num_experts": 16, "num_experts_per_tok": 4, "moe_intermediate_size": 128}
    (folder / "config.json").write_text(json.dumps(config))
    return os.environ.get("LAYOUT_MODEL", str(folder))


@pytest.fixture(scope="module")
def tokens_of_one_rank(tmp_path_factory, model):
    """On the host's reference, which shares no kernel with the GPUs."""
    folder = tmp_path_factory.mktemp("one")
    deck = write_deck(folder, layouts_of(1), OUTPUT_TOKENS, model)
    command = [os.environ["HPINFER"], "run", deck, "--backend", "reference", "--predictions", "out.jsonl"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    (tokens,) = tokens_by_test(folder / "out.jsonl")
    return tokens


@pytest.mark.parametrize(
    ("shape", "sizes"), [((2, 1), (1, 2)), ((2, 2), (4,)), ((3, 2), (3, 6)), ((2, 4), (8,))]
)
def test_every_layout_agrees_with_one_rank_over_nccl(
    cluster, tmp_path, model, tokens_of_one_rank, shape, sizes
):
    layouts = layouts_of(*sizes)
    deck = write_deck(tmp_path, layouts, OUTPUT_TOKENS, model)
    job = cluster(f"run {deck} --transport nccl --predictions {tmp_path}/out.jsonl", shape, **QUICK_PLANS)
    assert_agrees(job, tmp_path / "out.jsonl", layouts, tokens_of_one_rank)


def test_sixteen_and_eight_bits_cross_both_transports_with_the_routers_picks(cluster):
    options = "--model mixtral --input-tokens 6 --output-tokens 2 --batch 2 --duration 0.1"
    layout = "--expert-parallel 2 --pipeline-parallel 2"
    for transport, precision in [("mpi", "fp16"), ("nccl", "fp8")]:
        job = cluster(f"run {options} {layout} --transport {transport} --precision {precision}", (2, 2))
        assert job.status == 0, job.stdout + job.stderr
        assert job.test["replay"]["replayed_answers"] >= 2 and job.test["tokens"]["useful_bytes"] > 0
