"""Real traffic: bursts, ranges of lengths, and replayed traces, as a server sees them."""

import itertools
import json
import time

import h5py
import numpy as np
import pytest

# Seconds, tokens in and tokens out.
REQUESTS = [(0.0, 30, 4), (0.1, 12, 9), (0.1, 200, 2), (0.75, 5, 6), (1.2, 64, 3), (2.0, 7, 7)]
LAYOUTS = {
    "azure.csv": "TIMESTAMP,ContextTokens,GeneratedTokens\n"
    + "".join(f"2023-11-16 18:15:{46.5 + at:010.7f},{asked},{made}\n" for at, asked, made in REQUESTS),
    "mooncake.jsonl": "".join(
        json.dumps(
            {"timestamp": round(1e3 * at), "input_length": asked, "output_length": made, "hash_ids": [0]}
        )
        + "\n"
        for at, asked, made in REQUESTS
    ),
    "burstgpt.csv": "Timestamp,Model,Request tokens,Response tokens,Total tokens,Log Type\n"
    + "".join(f"{5 + at},ChatGPT,{asked},{made},{asked + made},API log\n" for at, asked, made in REQUESTS)
    + "7,GPT-4,0,0,0,API log\n",
}
SERVER = "--scenario server --arrivals"
QUICK = "--model delay --service-time 0.01 --batch 64 --latency-bound 2000"


def column(job, name):
    with h5py.File(job.file) as file:
        return file[f"tests/0000/traces/{name}"][:]


@pytest.fixture
def azure(tmp_path):
    (tmp_path / "azure.csv").write_text(LAYOUTS["azure.csv"])
    return f"{SERVER} azure.csv"


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_server_gets_the_times_and_lengths_of_a_published_layout(run, mock_server, tmp_path, name):
    (tmp_path / name).write_text(LAYOUTS[name])
    times = []
    server = mock_server(lambda exchange: (times.append(time.monotonic()), exchange.answer()))
    job = run(f"--endpoint {server.url} --protocol openai {SERVER} {name} --trace-speed 2")
    bodies = [seen.json for seen in server.seen[-6:]]
    assert sorted((len(body["prompt"]), body["max_tokens"]) for body in bodies) == sorted(
        r[1:] for r in REQUESTS
    )
    assert np.array(times[-6:]) - times[-6] == pytest.approx([at / 2 for at, *_ in REQUESTS], abs=0.1)
    assert column(job, "scheduled_s") == pytest.approx([at / 2 for at, *_ in REQUESTS], abs=1e-6)
    assert (job.test["requests"], job.test["rate_offered"]) == (6, pytest.approx(6, rel=0.01))
    assert [digest["kind"] for digest in job.result["input_digests"]] == ["trace"]


def test_the_ranks_share_a_trace_and_serve_its_lengths(run_frugally, azure):
    job = run_frugally(f"--model llama-tiny {azure} --trace-speed 4", ranks=3)
    test = job.test
    assert sorted(
        zip(column(job, "scheduled_s").round(4), column(job, "output_tokens"), strict=True)
    ) == sorted((at / 4, made) for at, _, made in REQUESTS)
    assert (test["tokens"]["input_tokens"], test["tokens"]["output_tokens"]) == (318, 31)
    assert [reason.partition(",")[0] for reason in test["reasons"]] == [
        "early stopping needs 459 requests with 0 over the bound"
    ]
    assert test["residual"] < test["residual_limit"]


def test_a_duration_takes_the_start_and_ranges_cut_the_lengths(run_frugally, azure):
    test = run_frugally(
        f"--model llama-tiny {azure} --duration 0.5 --input-tokens 20-50 --output-tokens 3"
    ).test
    assert (test["requests"], test["tokens"]["input_tokens"], test["tokens"]["output_tokens"]) == (
        3,
        30 + 20 + 50,
        9,
    )
    assert any("first 3 of the 6 requests" in note for note in test["notes"])
    assert any("changed the lengths" in note for note in test["notes"])


def test_any_model_takes_the_times_and_memory_stays_flat(run, tmp_path):
    def peak(lines):
        with open(tmp_path / "times.csv", "w") as file:
            file.writelines(itertools.chain(["time_ms\n"], (f"{line}\n" for line in range(lines))))
        job = run(f"{QUICK} {SERVER} times.csv --duration 1")
        assert job.test["requests"] == 1000 and not job.test["overloaded"]
        return job.test["ranks"][0]["peak_memory_bytes"]

    assert peak(3_000_000) < peak(2000) + 8e6


@pytest.mark.parametrize(
    ("lines", "options", "message"),
    [
        ("0,5,5\n1,five,5\n", "", "trace.csv:3:"),
        ("0,5,5\n1,90000,5\n", "", "trace.csv:3: this request has 90005 tokens"),
        ("0,5,5\n", "--rate 5", "--trace-speed"),
        ("0,5,5\n", "--min-requests 5", "its own requests"),
    ],
)
def test_what_cannot_be_replayed_is_refused(run, tmp_path, lines, options, message):
    (tmp_path / "trace.csv").write_text(f"time_s,input_tokens,output_tokens\n{lines}")
    job = run(f"--model llama-tiny {SERVER} trace.csv {options}")
    assert job.status == 2 and message in job.messages[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (f"{SERVER} bursty", "as in bursty:2"),
        (f"{SERVER} poison", "expected poisson, bursty:CV or a trace"),
        ("--input-tokens 64-8", "as in 8-64"),
        ("--output-tokens 8-90000", "--output-tokens 8-90000: llama-tiny has a context of"),
    ],
)
def test_a_mistaken_value_is_named(run, options, message):
    job = run(f"--model llama-tiny {options}")
    assert job.status == 2 and message in job.messages[0]


def test_bursty_arrivals_have_the_variation_that_was_asked_for(run):
    job = run(f"{QUICK} {SERVER} bursty:2 --rate 2000 --duration 1.5")
    gaps = np.diff(column(job, "scheduled_s"))
    assert len(gaps) + 1 == job.test["requests"] == pytest.approx(3000, rel=0.15)
    assert gaps.std() / gaps.mean() == pytest.approx(2, rel=0.15)


def test_lengths_spread_evenly_over_a_range(run, mock_server):
    server = mock_server()
    run(
        f"--endpoint {server.url} --protocol openai --input-tokens 100-200 --output-tokens 2-5 "
        "--concurrency 2 --duration 0.01 --min-requests 300"
    )
    prompts = np.array([len(seen.json["prompt"]) for seen in server.seen])
    assert prompts.min() >= 100 and prompts.max() <= 200
    assert np.percentile(prompts, [10, 50, 90]) == pytest.approx([110, 150, 190], abs=3)
    assert {seen.json["max_tokens"] for seen in server.seen} == {2, 3, 4, 5}
