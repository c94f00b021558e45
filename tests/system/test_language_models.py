"""Language models, whole and split."""

import re

import pytest

TINY = "--model llama-tiny --input-tokens 40 --output-tokens 8"


def rows(test, kind):
    return [row for row in test["traffic"] if row["kind"] == kind]


def test_every_scenario_streams_every_token(run):
    job = run(
        f"{TINY} --scenario offline,server,single-stream,multi-stream --duration 1 --rate 20 --batch 8",
        ranks=2,
    )
    for test in job.result["tests"]:
        # So short a run is too short for early stopping, and for telling a backlog from chance.
        assert all(re.search("early stopping|backlog", reason) for reason in test["reasons"]), test["reasons"]
        assert 0 < test["residual"] < 0.1
        tokens = test["tokens"]
        assert (tokens["input_tokens"], tokens["output_tokens"]) == (
            40 * test["samples"],
            8 * test["samples"],
        )
        assert test["tokens_per_s"] == pytest.approx(8 * test["samples_per_s"])
        assert sum(test["stages_ms"].values()) == pytest.approx(test["latency_ms"]["mean"])
        if test["scenario"] != "multi-stream":
            assert test["ttft_ms"]["mean"] + 7 * test["tpot_ms"]["mean"] == pytest.approx(
                test["latency_ms"]["mean"], rel=1e-3
            )
    _, server, single, multi = job.result["tests"]
    assert (server["ttft_bound_ms"], server["tpot_bound_ms"], server["latency_bound_ms"]) == (2000, 200, None)
    assert single["mean_batch"] == 1 < multi["mean_batch"]
    assert single["tokens"]["prefill_tokens_per_s"] > 0 < single["tokens"]["decode_bandwidth_share"]


@pytest.mark.parametrize(("bound", "named"), [("--ttft-bound 0.01", "TTFT"), ("--tpot-bound 0.01", "TPOT")])
def test_each_bound_fails_a_server_by_itself(run, bound, named):
    job = run(f"{TINY} --scenario server --rate 10 --duration 0.6 --batch 32 {bound}")
    assert job.status == 1
    assert [reason.split()[1] for reason in job.test["reasons"] if reason.startswith("p99")] == [named]


def test_splits_and_replicas_all_pass_the_same_check(run):
    job = run(f"{TINY} --tensor-parallel 1,2,4 --precision fp32 --duration 0.5", ranks=4)
    assert job.status == 0, job.stdout + job.stderr
    for test, shards in zip(job.result["tests"], [1, 2, 4], strict=True):
        assert test["residual"] < 1e-3
        assert test["tokens"]["replicas"] == 4 // shards
        if shards == 1:
            assert len(rows(test, "batch")) == 4
            continue
        assert test["bytes_moved"] > 100 * sum(rank["sent_bytes"] for rank in test["ranks"])
        assert sorted(row["rank"] for row in rows(test, "decode")) == [0, 1, 2, 3]
        for row in test["traffic"]:
            parts = row["compute_ms"] + row["waiting_ms"] + row["latency_ms"] + row["wire_ms"]
            assert parts == pytest.approx(row["whole_ms"])
            assert row["sent_bytes"] == row["received_bytes"] > 0


def test_a_split_model_serves_ranks_that_only_send(run):
    job = run(f"{TINY} --tensor-parallel 2 --placement clients:1 --duration 0.3", ranks=3)
    assert job.status == 0, job.stdout + job.stderr
    assert [(rank["issued"] > 0, rank["busy_s"] > 0) for rank in job.test["ranks"]] == [
        (False, True),
        (False, True),
        (True, False),
    ]


@pytest.mark.parametrize("fault", [("wrong-page", 1), ("dropped-all-reduce", "all")])
def test_the_check_catches(run, fault):
    job = run(f"{TINY} --tensor-parallel 2 --duration 0.2", ranks=2, fault=fault)
    assert job.status == 1
    assert "failed the output check" in job.test["reasons"][0]


def test_the_search_holds_a_rate_to_the_token_bounds(run):
    job = run(
        "--model llama-tiny --input-tokens 8 --output-tokens 2 --scenario server --duration 1"
        " --ttft-bound 250 --tpot-bound 150",
        ranks=2,
    )
    # A machine that slows down can leave a backlog in every full run. The rehearsal's clock is steady.
    assert all("backlog" in reason for reason in job.test["reasons"]), job.stdout
    assert job.test["requests"] >= 662
    passed = [step for step in job.test["search"] if step["passed"]]
    assert passed, job.stdout
    assert all(step["ttft_p99_ms"] <= 250 and step["tpot_p99_ms"] <= 150 for step in passed)


def test_a_shaped_link_is_measured_and_named_as_the_limit(run, shaped_link):
    rate = 8e6
    shaped_link.shape(rate)
    job = run(
        "--model llama-tiny --input-tokens 256 --output-tokens 2 --tensor-parallel 2 --duration 1",
        across=shaped_link,
    )
    assert job.status == 0, job.stdout + job.stderr
    assert job.result["nodes"] == 2
    for row in rows(job.test, "prefill"):
        assert row["link_bytes_per_s"] == pytest.approx(rate, rel=0.15)
        assert row["wire_ms"] == pytest.approx(1000 * row["sent_bytes"] / rate, rel=0.3)
    assert job.test["limit_sentence"].startswith("Link bandwidth is the limit")


def test_a_slowed_rank_shows_as_waiting_and_not_as_transfer(run, shaped_link):
    shaped_link.shape(125e6)
    job = run(
        f"{TINY} --tensor-parallel 2 --batch 1 --duration 2", across=shaped_link, fault=("slow-shard", 1)
    )
    healthy, slowed = rows(job.test, "decode")
    planted_ms = slowed["compute_ms"] - healthy["compute_ms"]
    assert healthy["waiting_ms"] == pytest.approx(planted_ms, rel=0.3)
    assert healthy["latency_ms"] + healthy["wire_ms"] < 0.5 * healthy["waiting_ms"]
    assert "rank 1 on host1" in job.test["limit_sentence"]


@pytest.mark.parametrize(
    ("options", "ranks", "words"),
    [
        ("--model llama-tiny --tensor-parallel 3", 3, ["--tensor-parallel 3", "heads", "can be 1"]),
        ("--model llama-tiny --tensor-parallel 4", 2, ["2 rank(s)", "can be 1, 2"]),
        (
            "--model llama2-70b --batch 60000 --precision fp32 --backend reference",
            1,
            ["does not fit", "tensor_parallel"],
        ),
        ("--model gptj-6b --scenario server --bounds interactive", 1, ["no interactive bounds"]),
    ],
)
def test_what_cannot_work_is_refused_before_loading(run, options, ranks, words):
    job = run(options, ranks=ranks)
    assert job.status == 2
    (message,) = job.messages
    assert all(word in message for word in words), message


def test_a_dry_run_splits_70b_models_over_the_fewest_gpus_that_hold_them(hpinfer):
    job = hpinfer("run --model llama3.1-8b,llama2-70b,llama3.1-70b --backend cuda --dry-run")
    assert job.status == 0, job.stderr
    # 16 GB of weights fit one GPU of 80 GB, and 140 GB fit two with 10 GB each to spare.
    assert re.findall(r"tensor_parallel=(\d+)", job.stdout) == ["1", "2", "2"]


@pytest.mark.parametrize(
    ("options", "ranks"),
    [
        ("--batch 1 --duration 0.001", 1),
        ("--duration 0.01 --min-requests 300", 2),
        ("--scenario server --rate 40 --duration 0.5", 2),
        ("--scenario single-stream --duration 0.2", 2),
        ("--scenario multi-stream --duration 0.01 --min-requests 5", 1),
    ],
)
def test_with_the_users_lengths_every_figure_is_of_those_lengths(run, options, ranks):
    test = run(f"--model llama-tiny --input-tokens 70 --output-tokens 6 {options}", ranks=ranks).test
    tokens, samples = test["tokens"], test["samples"]
    assert (tokens["input_tokens"], tokens["output_tokens"]) == (70 * samples, 6 * samples)
    assert samples == test["requests"] * (8 if "multi-stream" in options else 1) > 0
    assert all(rank["probes"] > 0 and rank["issued"] == rank["requests"] for rank in test["ranks"])
    assert test["checks_apart"] and test["residual"] < test["residual_limit"]
