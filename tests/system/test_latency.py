"""Latency against theory. Service times are long, so that the host's own delays hardly count."""

import subprocess

import h5py
import numpy as np
import pytest

STAGES = ["send_lag", "pack", "transfer", "queue", "copy_in", "compute", "return"]


def traces(job):
    with h5py.File(job.file) as file:
        (test,) = file["tests"].values()
        rows = test["traces"]
        columns = {name: rows[name][:] for name in ("rank", "request", "scheduled_s", "latency_ms")}
        return columns | {stage: rows[f"stages/{stage}_ms"][:] for stage in STAGES}


def lindley_latencies(arrivals_ms, services_ms):
    free_at = 0
    for arrival, service in zip(arrivals_ms, services_ms, strict=True):
        free_at = max(free_at, arrival) + service
        yield free_at - arrival


@pytest.mark.parametrize(("load", "seconds", "tolerance"), [(0.3, 12, 0.2), (0.7, 16, 0.25)])
def test_delay_is_an_md1_queue(run, load, seconds, tolerance):
    servers, service_ms = 4, 20
    rate = servers * load * 1000 / service_ms
    job = run(
        f"--model delay --batch 1 --service-time {service_ms} --scenario server --placement local"
        f" --rate {rate} --duration {seconds} --latency-bound 2000",
        ranks=servers,
    )
    stages = job.test["stages_ms"]
    assert stages["compute"] == pytest.approx(service_ms, rel=0.05)
    assert job.test["utilisation"] == pytest.approx(load, rel=0.1)
    # Pollaczek-Khinchine, within the sampling error of so short a run. It takes the service times as they
    # came out, since at a load of 0.7 a sleep that ends 1 ms late adds 6 ms of waiting.
    rows = traces(job)
    held_ms, arrivals_per_ms = rows["copy_in"] + rows["compute"], load / service_ms
    waiting_ms = arrivals_per_ms * np.mean(held_ms**2) / (2 * (1 - arrivals_per_ms * np.mean(held_ms)))
    assert stages["queue"] == pytest.approx(waiting_ms, rel=tolerance, abs=1.5)
    # The same theory on the very arrivals of this run has no sampling error.
    assert len(rows["rank"]) == job.test["requests"]
    for rank in range(servers):
        own = rows["rank"] == rank
        predicted = list(lindley_latencies(1000 * rows["scheduled_s"][own], rows["compute"][own]))
        assert 0 <= np.median(rows["latency_ms"][own] - predicted) < 0.1 * service_ms


def test_the_search_finds_the_rate_that_theory_allows(run):
    # In M/D/1, the p99 latency reaches 6 service times at a load of 0.65.
    job = run(
        "--model delay --batch 1 --service-time 10 --scenario server --latency-bound 60 --duration 3"
        " --placement local",
        ranks=4,
    )
    assert job.test["verdict"] == "VALID", job.stdout
    assert 0.3 < job.test["rate_offered"] / 400 < 0.75
    steps = job.test["search"]
    bracket = job.test["bracket"]
    assert bracket["valid_per_s"] == job.test["rate_offered"] < bracket["invalid_per_s"]
    assert bracket["valid_per_s"] == max(s["rate_per_s"] for s in steps if s["confirming"] and s["passed"])
    assert bracket["invalid_per_s"] in [step["rate_per_s"] for step in steps if not step["passed"]]
    assert "bracket" in job.stdout


def test_a_search_with_too_few_requests_stops_and_names_the_duration(run, hpinfer):
    options = "--model delay --service-time 300 --scenario server --latency-bound 20000 --duration 2"
    job = run(options)
    assert job.status == 1
    assert [step["confirming"] for step in job.test["search"]] == [False, True]
    # 662 requests at 80% of 1 / 0.3 s take 248 s.
    assert 248 < job.test["duration_needed_s"] < 400
    assert f"--duration {job.test['duration_needed_s']:.0f}" in job.stdout
    assert "--duration 286" in hpinfer(f"run {options} --dry-run").stdout


def test_a_bound_below_the_service_time_ends_the_search_at_once(run):
    job = run("--model delay --service-time 5 --scenario server --latency-bound 2 --duration 1")
    assert job.status == 1
    assert [step["confirming"] for step in job.test["search"]] == [False, True]


def test_batches_grow_with_the_load(run):
    job = run("--model delay --service-time 20 --batch 64 --scenario server --rate 20,1000 --duration 1")
    light, heavy = (test["mean_batch"] for test in job.result["tests"])
    assert light < 2
    assert heavy == pytest.approx(1000 * 0.020, rel=0.25)


def test_stages_add_up_with_one_clock_shifted(run):
    shift = ["unshare", "--time", "--monotonic", "5000"]
    if subprocess.run([*shift, "true"], capture_output=True, check=False).returncode != 0:
        pytest.skip("this user may not make a time namespace")
    job = run(
        "--model delay --service-time 5 --scenario server --rate 200 --duration 1",
        ranks=2,
        last_rank_under=shift,
    )
    rows = traces(job)
    assert sum(rows[stage] for stage in STAGES) == pytest.approx(rows["latency_ms"])
    # An offset left in would make one of two stages 5,000 s long, and the other negative.
    slack_ms = 3 * job.test["clock_uncertainty_ms"] + 0.01
    assert min(rows[stage].min() for stage in STAGES) > -slack_ms > -50


def test_a_stall_shows_in_the_tail_and_stays_in_its_cell(run):
    job = run(
        "--model delay --service-time 2 --scenario server --rate 640 --duration 4 --latency-bound 700",
        ranks=8,
        fault=("pause", 1),
    )
    assert job.test["verdict"] == "INVALID"
    # Requests that fell due during the 1.5 s pause are charged for it, though they were sent after it.
    assert job.test["latency_ms"]["p99"] > 1000
    assert job.test["ranks"][1]["over_bound"] > 40
    assert job.test["latency_ms"]["p50"] < 200
    assert [rank["over_bound"] for rank in job.test["ranks"] if rank["cell"] == 1] == [0] * 4
