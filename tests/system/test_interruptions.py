"""Nothing that finished is lost, and a job can be taken up again."""

import os
import random
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import h5py
import pytest
from jobs import finished, wait_for_words
from PIL import Image
from small_models import small_llama

# The planted faults strike at the 200th batch, which is in the second test.
TWO_TESTS = "--model delay --service-time 5 --duration 0.05,3"
ENDLESS_SAVES = ["run", "--backend", "cpu", "--model", "delay", "--duration", "0.001", "--repeat", "10000"]


@pytest.mark.parametrize("name", ["SIGUSR1", "SIGTERM"])
def test_a_stop_signal_saves_and_resume_runs_only_the_rest(hpinfer, name):
    command = f"run {TWO_TESTS} -o result.h5 --resume"
    stopped = hpinfer(command, ranks=2, fault=(name, 1))
    assert (stopped.status, stopped.result["complete"], stopped.test["verdict"]) == (4, False, "VALID")
    resumed = hpinfer(command, ranks=2)
    assert (resumed.status, resumed.result["complete"], len(resumed.result["resumed_utc"])) == (0, True, 1)
    first, second = resumed.result["tests"]
    assert (first, second["settings"]["duration_s"]) == (stopped.test, 3)
    again = hpinfer(command, ranks=2)
    assert (again.status, again.result) == (0, resumed.result)


def test_resume_refuses_another_plan_or_system(hpinfer, run):
    before = run("--model delay --duration 0.1", ranks=2).file.read_bytes()
    for options, ranks, words in [
        ("--duration 0.2", 2, "another plan"),
        ("--duration 0.1", 3, "another system"),
    ]:
        job = hpinfer(f"run --model delay {options} -o result.h5 --resume", ranks=ranks)
        assert (job.status, words in job.messages[0]) == (2, True)
        assert job.file.read_bytes() == before


def test_a_killed_rank_ends_the_job(run):
    job = run(f"{TWO_TESTS} --timeout 5", ranks=3, fault=("killed", 1))
    assert job.status not in (0, 1)
    assert (job.result["complete"], job.test["verdict"]) == (False, "VALID")


def kill_while_saving(folder, delay_s):
    folder.mkdir()
    result = folder / "result.h5"
    command = [os.environ["HPINFER"], *ENDLESS_SAVES, "-o", result]
    with subprocess.Popen(command, env={**os.environ, "TMPDIR": folder}, stderr=subprocess.DEVNULL) as job:
        while job.poll() is None and not result.exists():
            time.sleep(0.005)
        time.sleep(delay_s)
        job.kill()
    assert job.returncode == -9
    shown = subprocess.run(
        [os.environ["HPINFER"], "show", result], capture_output=True, text=True, check=False
    )
    assert "INCOMPLETE: this holds" in shown.stdout, shown.stderr
    return result


def test_100_kills_leave_no_unreadable_result(tmp_path):
    moments = random.Random(1)
    folders = [tmp_path / str(kill) for kill in range(100)]
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(kill_while_saving, folders, [moments.uniform(0, 0.1) for _ in folders]):
            # HDF5 refuses a file that is shorter than its header says.
            with h5py.File(result) as job:
                assert all(
                    run["ranks/served"][:].sum() == run.attrs["requests"] for run in job["tests"].values()
                )
                assert len(job["tests"]) > 0


def test_a_rank_that_stalls_before_mpi_is_up_ends_the_job(run):
    stalled = ["sh", "-c", 'kill -STOP $$; exec "$@"', "sh"]
    job = run("--model delay --timeout 1", ranks=2, last_rank_under=stalled)
    assert job.status == 3
    assert "rank 0 on" in job.messages[0] and "while starting MPI" in job.messages[0]


def test_a_stop_signal_ends_a_job_that_is_stuck_in_its_start(started, tmp_path):
    os.mkfifo(tmp_path / "deck.toml")
    job = started("deck.toml")
    with (tmp_path / "deck.toml").open("w"):  # which returns once the job reads it
        job.send_signal(signal.SIGUSR1)
        assert job.wait(200) == 4


def test_a_stop_signal_does_not_wait_for_a_model_to_load(started, tmp_path):
    (tmp_path / "deck.toml").write_text(
        '[[test]]\nmodel = "delay"\nduration = 0.1\n[[test]]\nmodel = "bert-large"\nbackend = "reference"\n'
    )
    running = started("deck.toml -o result.h5")
    wait_for_words(running, "loading and tuning")
    running.send_signal(signal.SIGTERM)
    job = finished(running, tmp_path / "result.h5")
    assert (job.status, job.test["model"]) == (4, "delay")
    assert "to run the rest, add --resume" in job.stderr


def suspend(processes, seconds):
    for name in (signal.SIGSTOP, signal.SIGCONT):
        for process in processes:
            os.kill(process, name)
        time.sleep(seconds if name == signal.SIGSTOP else 0)


def suspended_job(started, tmp_path, options, which):
    """`which` picks from the two ranks, each of which notes its process id."""
    launcher = [os.environ["MPIEXEC"], "-n", "2", "sh", "-c", 'echo $$ >>ranks; exec "$@"', "sh"]
    running = started(f"{options} -o result.h5", launcher)
    wait_for_words(running, "[2/2]")
    time.sleep(1.5)
    suspend(list(map(int, (tmp_path / "ranks").read_text().split()))[which], 4)
    return finished(running, tmp_path / "result.h5")


@pytest.mark.parametrize(
    ("subject", "runs"), [("--model delay --service-time 50", "tests"), ("--probe memory", "probes")]
)
def test_a_run_in_which_the_job_was_suspended_is_run_again(started, tmp_path, subject, runs):
    # The time-out is shorter than the suspension, and nobody is blamed.
    job = suspended_job(started, tmp_path, f"{subject} --duration 0.1,3.5 --timeout 2", slice(None))
    assert job.status == 0, job.stderr
    run = job.result[runs][1]
    assert any("suspended for" in note and "run again" in note for note in run["notes"])
    if runs == "tests":
        assert run["duration_s"] < 5.4 and run["latency_ms"]["max"] < 3000


def test_a_pause_of_one_rank_stays_in_the_figures_and_is_named(started, tmp_path):
    job = suspended_job(started, tmp_path, "--model delay --service-time 50 --duration 0.1,3.5", slice(1))
    run = job.result["tests"][1]
    assert run["latency_ms"]["max"] > 3900
    assert any("suspended for" in note and "while others went on" in note for note in run["notes"])


def test_resume_refuses_other_inputs_weights_and_terms(hpinfer, tmp_path):
    small_llama(tmp_path / "model")
    (tmp_path / "ids.jsonl").write_text("[1, 2, 3]\n")
    deck = '[accept]\nmin_gemm_tflops = 900\n[[test]]\nmodel = "model"\ninputs = "ids.jsonl"\n'
    (tmp_path / "deck.toml").write_text(deck + "output_tokens = 2\nduration = 0.1\n")
    command = "run deck.toml -o result.h5 --resume"
    first = hpinfer(command)
    before = first.file.read_bytes()
    assert [(row["kind"], row["name"]) for row in first.result["input_digests"]] == [
        ("weights", "model"),
        ("inputs", "ids.jsonl"),
    ]
    for name, change, words in [
        ("ids.jsonl", lambda old: old.replace(b"3", b"4"), "inputs ids.jsonl"),
        ("model/model.safetensors", lambda old: old[:-2] + bytes([old[-2] ^ 1, old[-1]]), "weights model"),
        ("deck.toml", lambda old: old.replace(b"900", b"0.001"), "min_gemm_tflop_per_s 900"),
    ]:
        old = (tmp_path / name).read_bytes()
        (tmp_path / name).write_bytes(change(old))
        job = hpinfer(command)
        assert (job.status, words in job.messages[-1], job.file.read_bytes()) == (2, True, before), job.stderr
        (tmp_path / name).write_bytes(old)
    (tmp_path / "ids.jsonl").write_text("[4]")
    assert "other inputs under the name ids.jsonl" in hpinfer("run deck.toml --baseline result.h5").stdout
    (tmp_path / "ids.jsonl").write_text('{"input_ids": [1,2,3]}\r\n')
    assert "has every run already" in hpinfer(command).stderr


def test_resume_refuses_other_images_labels_and_baselines(hpinfer, mock_server, tmp_path):
    def baseline():
        hpinfer("run --model delay --duration 0.01 -o old.h5 --overwrite")

    def photo(colour="red"):
        Image.new("RGB", (8, 8), colour).save(tmp_path / "photos/a.jpg")

    def labels(label=1):
        (tmp_path / "labels.txt").write_text(f"a.jpg {label}\n")

    (tmp_path / "photos").mkdir()
    server = mock_server(inputs=[("x", "UINT8", [-1, 224, 224, 3])])
    options = "--protocol kserve --inputs photos --labels labels.txt --mode accuracy --baseline old.h5"
    command = f"run --endpoint {server.url} {options} -o result.h5 --resume"
    baseline(), photo(), labels()
    assert hpinfer(command).file.exists()
    # The first difference is named, and these go from the last to the first.
    for change, words in [
        (baseline, "'baseline"),
        (lambda: labels(0), "'labels"),
        (lambda: photo("blue"), "'inputs"),
    ]:
        change()
        job = hpinfer(command)
        assert (job.status, words in job.messages[-1]) == (2, True), job.stderr
