"""The shipped decks, run to a score at an H100's pace. These check hpinfer's logic, and are no speeds."""

import json
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import pytest

from hpinfer_report import InputError, compare, html, publish, published, rank, read

INPUTS = Path(__file__).resolve().parents[2] / "inputs"
LEAST_SERVER_SHARES = {"resnet50": 0.82, "bert-large": 0.80, "llama3.1-8b": 0.90}
BATCH_OVERHEADS_MS = (0.3, 0.6, 1.0)


def start(*arguments, overhead_ms=0.6):
    environment = os.environ | {"PACED_BATCH_MS": str(overhead_ms), "HPINFER_CACHE": ""}
    # Mapping each batch's answers afresh would take a quarter of the time.
    environment |= {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**30)}
    command = [os.environ["PACED_HPINFER"], "run", *arguments]
    return subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


def finish(job):
    out, err = job.communicate()
    assert job.returncode == 0, out + err
    return err


def shown(file):
    return json.loads(subprocess.check_output([os.environ["HPINFER"], "show", file, "--json"]))


def run_official(file):
    """Stops the job in its second Server test, and resumes it."""
    job = start(INPUTS / "official.toml", "-o", file, "--resume")
    assert any("[5/7]" in line for line in job.stderr)
    job.send_signal(signal.SIGUSR1)
    job.communicate()
    stopped = job.returncode, shown(file)
    finish(start(INPUTS / "official.toml", "-o", file, "--resume"))
    return stopped


def run_quick(folder):
    return {
        overhead_ms: finish(
            start(INPUTS / "quick.toml", "-o", folder / f"{overhead_ms}.h5", overhead_ms=overhead_ms)
        )
        for overhead_ms in BATCH_OVERHEADS_MS
    }


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("rehearsal")


@pytest.fixture(scope="module")
def jobs(folder):
    with ThreadPoolExecutor() as pool:
        yield {
            "official": pool.submit(run_official, folder / "official.h5"),
            "quick": pool.submit(run_quick, folder),
        }


@pytest.fixture
def official(jobs, folder):
    jobs["official"].result()
    return folder / "official.h5"


def assert_serves_most_of_offline(result):
    for part in result["score"]["parts"]:
        assert part["server_tflop_per_s"] / part["local_tflop_per_s"] >= LEAST_SERVER_SHARES[part["model"]], (
            part
        )


@pytest.mark.parametrize("overhead_ms", BATCH_OVERHEADS_MS)
def test_the_quick_deck_gives_a_score_within_eight_minutes(jobs, folder, overhead_ms):
    progress = jobs["quick"].result()[overhead_ms]
    assert_serves_most_of_offline(shown(folder / f"{overhead_ms}.h5"))
    assert float(progress.rpartition("virtual seconds: ")[2]) < 8 * 60


def test_the_official_deck_survives_a_stop_and_breaks_no_rule_but_being_a_rehearsal(jobs, official):
    status, partial = jobs["official"].result()
    result = shown(official)
    assert (status, partial["complete"], result["complete"]) == (4, False, True)
    assert result["tests"][: len(partial["tests"])] == partial["tests"]
    assert result["unofficial_reasons"] == ["not a measurement: a rehearsal at a GPU's pace"]
    assert not result["official"] and result["score"]["class"] == "full"
    assert_serves_most_of_offline(result)
    for test in result["tests"][1::2]:
        assert test["bracket"]["valid_per_s"] == test["rate_offered"]
        assert sum(step["confirming"] for step in test["search"]) <= 4


def test_the_pace_is_the_h100s(tmp_path):
    options = ["--model", "resnet50,bert-large", "--batch", "256", "--duration", "20"]
    finish(start(*options, "-o", tmp_path / "bare.h5", overhead_ms=0))
    rates = [test["samples_per_s"] for test in shown(tmp_path / "bare.h5")["tests"]]
    assert rates == [pytest.approx(37_024, rel=0.01), pytest.approx(4_644, rel=0.08)]


def test_the_users_rate_is_the_same_in_a_run_five_times_as_long(tmp_path):
    options = (
        "--model llama3.1-8b --scenario users --input-tokens 1024 --output-tokens 256 --concurrency 4,96"
    )
    finish(start(*options.split(), "--duration", "8,40", "-o", tmp_path / "users.h5"))
    tests = shown(tmp_path / "users.h5")["tests"]
    for short, long in (tests[:2], tests[2:]):
        assert short["tokens_per_s"] == pytest.approx(long["tokens_per_s"], rel=0.03)
        assert short["ttft_ms"]["p90"] == pytest.approx(long["ttft_ms"]["p90"], rel=0.1)
        assert short["settings"]["batch"] == long["settings"]["batch"]
        in_flight = long["tokens_per_s"] / 256 * long["latency_ms"]["mean"] / 1e3
        assert in_flight == pytest.approx(long["settings"]["concurrency"], rel=0.01)
    # In a convoy, the last of 96 prompts would wait for all the others.
    assert tests[3]["ttft_ms"]["p99"] < 4 * tests[1]["ttft_ms"]["p50"]


def test_the_score_is_ranked_and_drawn_but_never_beside_measurements(official, tmp_path):
    measured = published()[0]
    publish(official, tmp_path / "copy.h5")
    for file in (official, tmp_path / "copy.h5"):
        for test in (None, "resnet50,offline"):
            for table in rank([file, measured], test=test).tables:
                assert table.column("file") == [
                    str(file if table.title.startswith("SIMULATED") else measured)
                ]
    (row,) = rank(official).tables[0].rows
    assert row["rserve_tflop_per_s"] == pytest.approx(shown(official)["score"]["rserve_tflop_per_s"])
    page = html(official)
    assert "SIMULATED" in page.text and "Rserve" in page.text and page.plots
    for mix in (lambda: html([official, measured]), lambda: compare(measured, official)):
        with pytest.raises(InputError, match="cannot stand beside measurements"):
            mix()


def test_a_rehearsal_that_claims_to_be_official_is_refused(official, tmp_path):
    publish(official, forged := tmp_path / "forged.h5")
    with h5py.File(forged, "r+") as job:
        job.attrs["official"] = True
    with pytest.raises(InputError, match="claims to be official, but is from a rehearsal"):
        rank(read(forged))
