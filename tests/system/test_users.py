"""The closed loop, against queueing theory and against what a server saw."""

import math
import re
import signal
import time
from collections import Counter

import numpy as np
import pytest
from jobs import finished, wait_for_words
from mock_server import event, token, usage

DELAY = "--model delay --scenario users"
TINY = "--scenario users --input-tokens 24 --output-tokens 12"


def faults(test):
    """Other work on the machine can make any rate drift."""
    return [reason for reason in test["reasons"] if "from the first half of the window" not in reason]


def repairman(users, think_s, service_s):
    """Takács's throughput, for random thinking and a fixed time of service."""
    terms = (
        math.comb(users - 1, count)
        * math.prod(math.expm1(k * service_s / think_s) for k in range(1, count + 1))
        for count in range(users)
    )
    return (1 - 1 / (1 + users * service_s / think_s * sum(terms))) / service_s


def test_it_obeys_littles_law_and_the_machine_repairman_model(run):
    job = run(f"{DELAY} --service-time 4 --think-time 0.024 --concurrency 3,7,24 --duration 4")
    for test in job.result["tests"]:
        users, rate, think_s = (
            test["settings"]["concurrency"],
            test["samples_per_s"],
            test["users"]["mean_think_s"],
        )
        assert faults(test) == []
        assert think_s == pytest.approx(0.024, rel=0.15)
        assert rate * (test["latency_ms"]["mean"] / 1e3 + think_s) == pytest.approx(users, rel=0.05)
        assert rate == pytest.approx(repairman(users, think_s, test["stages_ms"]["compute"] / 1e3), rel=0.1)


@pytest.mark.parametrize(("ranks", "placement"), [(3, "spread"), (3, "clients:1"), (3, "clients:2")])
def test_the_users_are_those_of_the_whole_system(run, ranks, placement):
    job = run(
        f"{DELAY} --service-time 20 --concurrency 1,7 --duration 1.5 --placement {placement}", ranks=ranks
    )
    for test in job.result["tests"]:
        assert faults(test) == []
        in_flight = test["samples_per_s"] * test["latency_ms"]["mean"] / 1e3
        assert in_flight == pytest.approx(test["settings"]["concurrency"], rel=0.06)
        assert all(rank["issued"] == rank["requests"] + rank["uncounted"] for rank in test["ranks"])
    alone, many = job.result["tests"]
    servers = sum(rank["serves"] for rank in many["ranks"])
    assert many["serving_devices"] == servers == sum(rank["served"] > 0 for rank in many["ranks"])
    assert any("replicas idle" in note for note in alone["notes"]) == (servers > 1)


def test_one_user_for_each_replica_is_busy_throughout_the_window(run, mock_server):
    def steadily(exchange):
        exchange.stream([*[token(), 0.02] * 25, usage(25), event("[DONE]")])

    options = "--protocol openai --output-tokens 25 --scenario users --concurrency 3 --duration 1"
    test = run(f"--endpoint {mock_server(steadily).url} {options}", ranks=3).test
    assert test["tokens_per_s"] == pytest.approx(3 * 25 / (test["latency_ms"]["mean"] / 1e3), rel=0.06)


def test_filling_and_draining_count_in_no_figure(run):
    test = run(f"{DELAY} --service-time 50 --concurrency 12 --duration 1.5").test
    # While the users start, the queue is shorter; and the whole run takes twice as long as its window.
    assert test["latency_ms"]["min"] > 11 * 50
    assert test["users"]["fill_s"] > 0.6 and test["ranks"][0]["uncounted"] >= 20
    assert test["duration_s"] == pytest.approx(1.5, abs=0.2)
    assert test["requests"] <= test["duration_s"] / 0.05 + 1
    assert test["utilisation"] > 0.8


def test_a_run_that_is_too_short_says_that_it_never_became_steady(run):
    job = run(f"{DELAY} --service-time 100 --concurrency 8 --duration 0.2")
    assert (job.status, job.test["users"]["steady"]) == (1, False)
    assert "never became steady" in job.test["reasons"][0] and job.test["duration_needed_s"] >= 1


def test_min_requests_keeps_the_window_open(run):
    test = run(f"{DELAY} --service-time 10 --concurrency 2 --duration 0.1 --min-requests 60", ranks=2).test
    assert test["requests"] >= 60 and test["duration_s"] >= 0.29


def test_a_run_whose_rate_drifts_is_tried_again(run, mock_server):
    def tire(exchange):
        first.setdefault("time", time.monotonic())
        time.sleep(0.002 if time.monotonic() - first["time"] < 1 else 0.05)
        exchange.answer()

    first = {}
    options = "--protocol kserve --scenario users --concurrency 1 --duration 2"
    test = run(f"--endpoint {mock_server(tire).url} {options}").test
    assert test["samples_per_s"] < 20
    assert any(re.search(r"ran again.* drifted by -1\d\d%", note) for note in test["notes"])


def test_users_start_staggered_and_a_freeze_shows_that_tpot_hides(run, mock_server):
    begun = []

    def freeze(exchange):
        begun.append(time.monotonic())
        half = [token(), 0.005] * 50
        exchange.stream([*half, *([0.15] if freezes else []), *half, usage(100), event("[DONE]")])

    options = "--protocol openai --scenario users --input-tokens 5 --output-tokens 100 --server-gpus 2"
    freezes = False
    run(f"--endpoint {mock_server(freeze).url} {options} --concurrency 4 --duration 0.7")
    gaps = np.diff(begun[-8:])
    assert gaps.min() > 0.5 * gaps.mean()

    freezes = True
    test = run(f"--endpoint {mock_server(freeze).url} {options} --concurrency 4 --duration 1.5").test
    assert faults(test) == []
    assert test["longest_gap_ms"]["min"] > 100 > 4 * test["tpot_ms"]["max"]
    assert test["token_gap_ms"]["p50"] < 25 and test["token_gap_ms"]["max"] > 140
    assert test["tokens_per_s_per_user"] == pytest.approx(1000 / test["tpot_ms"]["p90"])
    assert test["tokens_per_s_per_gpu"] == pytest.approx(test["tokens_per_s"] / 2)
    assert test["tokens_per_s"] == pytest.approx(4 * 100 / (test["latency_ms"]["mean"] / 1e3), rel=0.08)


def test_bounds_give_the_share_that_met_them_and_the_goodput(run, mock_server):
    def slow_every_fourth(exchange):
        exchange.stream(
            [0.12 if exchange.number % 4 == 0 else 0.001, token(), 0.002, token(), usage(2), event("[DONE]")]
        )

    url = mock_server(slow_every_fourth).url
    options = f"--endpoint {url} --protocol openai --output-tokens 2 --scenario users"
    test = run(f"{options} --concurrency 4 --duration 1.5 --ttft-bound 100").test
    assert faults(test) == []
    share = test["goodput"]["met_share"]
    assert share == pytest.approx(0.75, abs=0.04)
    assert test["goodput"]["tokens_per_s"] == pytest.approx(share * test["tokens_per_s"])
    assert test["goodput"]["requests_per_s"] == pytest.approx(share * test["samples_per_s"])
    assert run(f"{options} --concurrency 1 --duration 0.2").test["goodput"] is None


def test_each_server_gets_its_share_of_the_users(run, mock_server):
    def slowly(exchange):
        time.sleep(0.02)
        exchange.answer()

    urls = ",".join(mock_server(slowly).url for _ in range(2))
    test = run(
        f"--endpoint {urls} --protocol kserve --scenario users --concurrency 2 --duration 1", ranks=4
    ).test
    first, second = (server["requests"] for server in test["endpoint"]["servers"])
    assert first == pytest.approx(second, rel=0.25) and first + second == test["requests"] > 0


def test_it_runs_in_every_layout_and_the_batch_ignores_the_duration(run_frugally, tmp_path):
    layouts = "\n".join(
        f"[[test]]\n{keys}"
        for keys in (
            "tensor_parallel = 2",
            "pipeline_parallel = 2",
            'model = "moe-tiny"\nexpert_parallel = 2',
            "duration = 0.3",
        )
    )
    (tmp_path / "deck.toml").write_text(f'[defaults]\nmodel = "llama-tiny"\nduration = 1.5\n{layouts}')
    job = run_frugally(f"deck.toml {TINY} --concurrency 4", ranks=2)
    assert job.result["complete"], job.stderr
    *split, brief = job.result["tests"]
    for test in split:
        assert faults(test) == []
        assert test["residual"] < test["residual_limit"]
        assert (test["tokens"]["mean_input_tokens"], test["tokens"]["mean_output_tokens"]) == (24, 12)
        assert test["tokens_per_s"] / 12 * test["latency_ms"]["mean"] / 1e3 == pytest.approx(4, rel=0.15)
        assert test["tokens"]["decode_s"] + test["tokens"]["prefill_s"] < 1.1 * test["duration_s"]
        assert test["token_gap_ms"]["mean"] == pytest.approx(test["tpot_ms"]["mean"], rel=0.15)
    assert brief["settings"]["batch"] == split[0]["settings"]["batch"] == 32


@pytest.mark.parametrize(
    "layout", ["llama-tiny --pipeline-parallel 2 --repeat 60", "moe-tiny --expert-parallel 2 --repeat 20"]
)
def test_ranks_time_the_same_steps_though_their_windows_differ(run_frugally, layout):
    job = run_frugally(f"--model {layout} {TINY} --concurrency 4 --duration 0.02", ranks=2)
    assert job.result["complete"], job.stderr
    timed = [Counter((row["kind"], row["timed"]) for row in test["traffic"]) for test in job.result["tests"]]
    assert {ranks for run in timed for ranks in run.values()} == {2}


def test_a_wrong_answer_makes_it_invalid(run):
    job = run(f"{DELAY} --batch 2 --concurrency 8 --duration 0.3", ranks=2, fault=("swapped-answers", 1))
    assert job.status == 1 and "rank 1" in job.test["reasons"][0] and "checksum" in job.test["reasons"][0]


def test_a_curve_stops_by_itself_and_survives_a_stop(started, tmp_path):
    options = f"{DELAY} --service-time 10 --duration 0.6 -o result.h5 --resume"
    job = started(options)
    wait_for_words(job, "[2/5]")
    job.send_signal(signal.SIGUSR1)
    assert finished(job, tmp_path / "result.h5").status == 4
    result = finished(started(options), tmp_path / "result.h5").result
    users = [test["settings"]["concurrency"] for test in result["tests"]]
    assert users == [1, 2, 4, 8, 16][: len(users)] and 3 <= len(users) < 5
    assert result["complete"] and result["runs_planned"] == len(users)
    assert [row["test_index"] for row in result["skipped"]] == list(range(len(users), 5))
    assert "saturated" in result["skipped"][0]["reason"]
    assert "has every run already" in finished(started(options), tmp_path / "result.h5").stderr
