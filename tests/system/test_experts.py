"""Routing, and the checks that see a fault in one layer of a mixture of experts."""

import json

import pytest

SHORT = "--input-tokens 24 --output-tokens 4 --batch 4 --duration 0.2"
# Each shape of a step is prepared for every layer, so the deep model gets few.
SHORTEST = "--input-tokens 8 --output-tokens 4 --batch 1 --duration 0.1"


@pytest.fixture
def deep(tmp_path):
    """A folder with only a config: Qwen3-235B's depth and picks, and next to no width."""
    shape = {"num_hidden_layers": 94, "hidden_size": 64, "num_attention_heads": 2, "num_key_value_heads": 2}
    experts = {
        "num_experts": 32,
        "num_experts_per_tok": 8,
        "moe_intermediate_size": 16,
        "norm_topk_prob": True,
    }
    (tmp_path / "deep").mkdir()
    config = {"model_type": "qwen3_moe", "vocab_size": 1024, **shape, **experts}
    (tmp_path / "deep" / "config.json").write_text(json.dumps(config))
    return "--model ./deep --weights seeded"


def test_each_routing_is_valid_and_skew_shows_as_imbalance(run_frugally):
    job = run_frugally(
        f"--model moe-tiny {SHORT} --routing balanced,skewed,model --expert-parallel 4", ranks=4
    )
    assert job.status == 0, job.stdout + job.stderr
    balanced, skewed, routed = job.result["tests"]
    assert 1 < balanced["tokens"]["expert_imbalance"] < skewed["tokens"]["expert_imbalance"] - 0.2
    assert balanced["replay"] is None
    replay = routed["replay"]
    assert 4 <= replay["replayed_answers"] == sum(rank["probes"] for rank in routed["ranks"])
    # 24 tokens of the prompt and three forced ones, in four layers.
    assert replay["picks"] == replay["replayed_answers"] * 27 * 4 * 4
    assert any(f"covers {replay['replayed_answers']} of the" in note for note in routed["notes"])


def test_eight_bits_halve_the_dispatch(run_frugally):
    job = run_frugally(
        f"--model moe-tiny {SHORT} --backend reference --precision int8,fp8 --expert-parallel 2", ranks=2
    )
    assert job.status == 0, job.stdout + job.stderr
    for test in job.result["tests"]:
        dispatch, combine = test["exchanges"][:2]
        assert dispatch["sent_bytes"] / combine["sent_bytes"] == pytest.approx((512 + 48) / (4 * 520))


def test_a_deep_model_from_its_config_alone_passes_with_the_routers_near_ties(run_frugally, deep):
    job = run_frugally(
        f"{deep} {SHORTEST} --routing model --expert-parallel 2 --pipeline-parallel 2", ranks=4
    )
    assert job.status == 0, job.stdout + job.stderr
    assert job.test["weights"] == "synthetic" and not job.result["official"]
    assert [digest["kind"] for digest in job.result["input_digests"]] == ["config"]
    if job.test["precision"] != "fp32":
        assert job.test["replay"]["differing_picks"] > 0


@pytest.mark.parametrize(
    ("fault", "layout", "counter", "words"),
    [
        ("swapped-expert", "", "wrong_receipts", "their experts had not served"),
        ("swapped-expert", "--expert-parallel 2", "wrong_receipts", "their experts had not served"),
        ("lost-dispatch", "--expert-parallel 2", "wrong_receipts", "their experts had not served"),
        ("lost-combine", "--expert-parallel 2", "wrong_receipts", "their experts had not served"),
        ("lost-handover", "--pipeline-parallel 2", "wrong_handovers", "sent to its stage"),
        ("skipped-stage", "--pipeline-parallel 2", "wrong_handovers", "to run its layers"),
        ("wrong-picks", "--routing model", "pick_error", "the router does not favour"),
    ],
)
def test_a_fault_in_a_deep_model_is_caught(run_frugally, deep, fault, layout, counter, words):
    job = run_frugally(f"{deep} {SHORTEST} {layout}", ranks=2, fault=(fault, 1))
    assert job.status == 1, job.stdout + job.stderr
    assert any("rank 1 on" in reason and words in reason for reason in job.test["reasons"]), job.test[
        "reasons"
    ]
    assert job.test["ranks"][1][counter] > 0


def test_routing_is_said_to_have_no_effect_on_a_dense_model(hpinfer):
    job = hpinfer("run --model llama-tiny --routing skewed --dry-run")
    assert (
        job.status == 0
        and "has no effect, as it applies only to mixtures of experts" in job.stdout + job.stderr
    )
