"""Expert and pipeline parallelism, alone and with tensor parallelism."""

import re

import pytest
from layouts import assert_agrees, layouts_of, tokens_by_test, write_deck

TINY = "--model moe-tiny --input-tokens 40 --output-tokens 8"
WIDTH, LAYERS, TOP_K, EXPERTS = 512, 4, 4, 16


def exchanges(test, kind, exchange):
    return [row for row in test["exchanges"] if (row["kind"], row["exchange"]) == (kind, exchange)]


def test_every_layout_on_up_to_eight_ranks_agrees_with_one_rank(run_frugally, tmp_path):
    predictions = tmp_path / "out.jsonl"
    assert run_frugally(f"{write_deck(tmp_path, layouts_of(1), 6)} --predictions out.jsonl").status == 0
    (expected,) = tokens_by_test(predictions)
    assert len({token for answer in expected for token in answer}) > 12
    for ranks, sizes in [(4, (2, 4)), (6, (3, 6)), (8, (8,))]:
        layouts = layouts_of(*sizes)
        job = run_frugally(f"{write_deck(tmp_path, layouts, 6)} --predictions out.jsonl", ranks=ranks)
        assert_agrees(job, predictions, layouts, expected)


def test_every_scenario_runs_with_experts_and_stages_together(run_frugally):
    scenarios = "offline,server,single-stream,multi-stream"
    job = run_frugally(
        f"{TINY} --expert-parallel 2 --pipeline-parallel 2 --scenario {scenarios} --duration 0.6 --rate 20",
        ranks=4,
    )
    for test in job.result["tests"]:
        assert all(re.search("early stopping|backlog", reason) for reason in test["reasons"]), test["reasons"]
        assert test["tokens"]["output_tokens"] == 8 * test["samples"] > 0
        assert [(rank["expert_rank"], rank["stage"]) for rank in test["ranks"]] == [
            (0, 0),
            (1, 0),
            (0, 1),
            (1, 1),
        ]
        assert 0 < test["tokens"]["useful_bytes"] < test["tokens"]["exchanged_bytes"]
        for row in test["traffic"]:
            parts = row["compute_ms"] + row["waiting_ms"] + row["latency_ms"] + row["wire_ms"]
            assert parts == pytest.approx(row["whole_ms"])
        for exchange, ranks in [("dispatch", [0, 1, 2, 3]), ("combine", [0, 1, 2, 3]), ("send", [0, 1])]:
            assert [row["rank"] for row in exchanges(test, "prefill", exchange)] == ranks


def test_an_idle_rank_takes_empty_steps_and_a_slow_one_is_named(run):
    # A lone client has one request out at a time, so one of the two replicas is always idle.
    lone = "--placement clients:1 --scenario single-stream --duration 0.1 --min-requests 64"
    job = run(f"--model moe-tiny --input-tokens 8 --output-tokens 3 --expert-parallel 2 {lone}", ranks=3)
    assert job.status == 0, job.stdout + job.stderr
    assert job.test["mean_batch"] == 1
    assert [row["answers"] for row in job.test["traffic"] if row["kind"] == "decode"] == [
        pytest.approx(0.5, abs=0.35)
    ] * 2

    job = run(f"{TINY} --expert-parallel 2 --batch 2 --duration 1", ranks=2, fault=("slow-shard", 1))
    assert job.status == 0, job.stdout + job.stderr
    assert "waits for rank 1" in job.test["limit_sentence"]


def test_the_pipelines_idle_share_is_named_with_its_cause(run):
    stream = "--scenario single-stream --min-requests 64 --duration 0.1"
    job = run(
        f"--model llama-tiny --input-tokens 8 --output-tokens 4 --pipeline-parallel 2 {stream}", ranks=2
    )
    # One step at a time is in one of the two stages.
    assert 0.45 < job.test["tokens"]["pipeline_idle_share"] < 0.8
    assert job.test["limited_by"] == "pipeline" and "Too few steps" in job.test["limit_sentence"]

    job = run(f"{TINY} --pipeline-parallel 2 --batch 4 --duration 1", ranks=2, fault=("slow-shard", 1))
    assert job.status == 0, job.stdout + job.stderr
    assert re.search("pipeline is the limit.*Rank 1 on .*, in stage 1", job.test["limit_sentence"])


def test_on_a_shaped_link_the_experts_bytes_follow_the_formula(run, shaped_link):
    rate = 8e6
    shaped_link.shape(rate)
    options = "--input-tokens 256 --output-tokens 2 --batch 1 --precision fp32 --placement local --duration 1"
    job = run(f"--model moe-tiny --expert-parallel 2 {options}", across=shaped_link)
    assert job.status == 0, job.stdout + job.stderr
    assert job.test["tokens"]["expert_group_nodes"] == 2
    # A dispatch row ends in a scale and four picks of 8 bytes, padded to 48; a return row in eight receipts.
    row_bytes = {"dispatch": 4 * WIDTH + 48, "combine": 4 * (WIDTH + 8)}
    # The chance that a token has a pick among the other rank's half of the experts.
    visits = 1 - (8 * 7 * 6 * 5) / (16 * 15 * 14 * 13)
    for exchange, size in row_bytes.items():
        for row in exchanges(job.test, "decode", exchange):
            assert row["sent_bytes"] == row["received_bytes"] == pytest.approx(LAYERS * size)
        for row in exchanges(job.test, "prefill", exchange):
            assert row["link_bytes_per_s"] == pytest.approx(rate, rel=0.15)
            assert row["wire_ms"] == pytest.approx(1000 * row["sent_bytes"] / rate, rel=0.3)
    # Each rank also ran one check sample of 62 + 1 tokens.
    tokens = 257 * job.test["samples"] + 2 * 63
    per_token = LAYERS * sum(row_bytes.values())
    assert job.test["tokens"]["useful_bytes"] == pytest.approx(tokens * visits * per_token, rel=0.02)
    assert job.test["tokens"]["exchanged_bytes"] >= tokens * per_token
    assert job.test["limit_sentence"].startswith("Link bandwidth is the limit")


def test_on_a_shaped_link_a_pipeline_beats_tensor_parallelism_and_the_report_says_why(
    run, shaped_link, tmp_path
):
    rate = 4e6
    shaped_link.shape(rate)
    (tmp_path / "deck.toml").write_text("[[test]]\ntensor_parallel = 2\n[[test]]\npipeline_parallel = 2\n")
    options = (
        "--model llama-tiny --input-tokens 256 --output-tokens 1 --batch 2 --precision fp32 --duration 1.5"
    )
    job = run(f"deck.toml {options}", across=shaped_link)
    assert job.status == 0, job.stdout + job.stderr
    shards, stages = job.result["tests"]
    assert stages["samples_per_s"] > 2 * shards["samples_per_s"]
    (sent,), (received,) = exchanges(stages, "prefill", "send"), exchanges(stages, "prefill", "receive")
    assert sent["sent_bytes"] == received["received_bytes"]
    assert sent["link_bytes_per_s"] == pytest.approx(rate, rel=0.15)
    # A token crosses once, where both shards send it in each of nine all-reduces.
    for test, crossings in [(stages, 1), (shards, 18)]:
        tokens = 256 * test["samples"] + 62 * test["ranks"][0]["probes"]
        assert test["tokens"]["useful_bytes"] == pytest.approx(tokens * crossings * 4 * WIDTH)
    comparison = " ".join(job.stdout[job.stdout.index("Layouts compared") :].split())
    assert re.search(
        r"2 This layout is [\d.]+ times as fast as that of test 1. It sends 2[.\d]* kB", comparison
    )


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--expert-parallel 4", ["--expert-parallel 4", "2 rank(s)", "can be 1, 2"]),
        ("--tensor-parallel 2 --pipeline-parallel 2", ["takes 4 ranks", "expert_parallel=2"]),
    ],
)
def test_a_layout_that_cannot_work_is_refused_with_those_that_would(run, options, words):
    job = run(f"--model moe-tiny {options}", ranks=2)
    (message,) = job.messages
    assert job.status == 2 and all(word in message for word in words), message


def test_a_dry_run_lays_out_the_largest_models(hpinfer):
    job = hpinfer("run --model llama3.1-405b,qwen3-235b-a22b --backend cuda --dry-run")
    assert job.status == 0, job.stderr
    assert "tensor_parallel=8 pipeline_parallel=2" in job.stdout
    assert "qwen3-235b-a22b needs a multiple of 8 ranks" in job.stdout
