"""No job takes another's file, and no failed write goes unnoticed or costs a finished run."""

import os
import re
import signal
import subprocess
import xml.etree.ElementTree as ET
from pathlib import Path

import h5py
import pytest
from jobs import finished, wait_for_words

QUICK = "--model delay --duration 0.1"
ENDLESS = "--model delay --duration 0.1,900"
TINY_RUNS = "--backend cpu --model delay --service-time 0 --duration 0.001"


def test_jobs_that_start_together_each_get_a_file(started, tmp_path):
    jobs = [started(f"--model delay --duration 1 --seed {seed}") for seed in range(4)]
    assert [job.wait(200) for job in jobs] == [0] * 4
    seeds = []
    for file in tmp_path.iterdir():
        with h5py.File(file) as result:
            seeds.append(result["tests/0000/settings"].attrs["seed"])
    assert sorted(seeds) == [0, 1, 2, 3]


def test_a_name_is_refused_while_its_job_lives_and_free_once_that_is_killed(started, hpinfer, tmp_path):
    (tmp_path / "link.h5").symlink_to("a.h5")
    first = started(f"{ENDLESS} -o a.h5 --junit a.xml --mlperf-logs logs")
    wait_for_words(first, "[2/2]")
    for names in ("-o a.h5", "-o link.h5", "--junit a.xml", "--mlperf-logs logs"):
        job = hpinfer(f"run {QUICK} --overwrite {names}")
        assert (job.status, f"another job is writing it (process {first.pid} " in job.stderr) == (2, True)
    first.kill()
    first.wait()
    assert hpinfer(f"run {QUICK} --overwrite -o a.h5 --junit a.xml").status == 0
    assert not list(tmp_path.glob(".*"))


def test_a_job_that_was_taken_for_dead_keeps_its_runs_under_another_name(started, hpinfer, tmp_path):
    """A stopped process is still there, so this goes the way of a claim from another host."""
    first = started(f"{ENDLESS} --seed 1 -o result.h5")
    wait_for_words(first, "[2/2]")
    first.send_signal(signal.SIGSTOP)
    second = hpinfer(f"run {QUICK} --seed 2 -o result.h5 --overwrite")
    first.send_signal(signal.SIGCONT)
    first.send_signal(signal.SIGUSR1)
    displaced = finished(first, tmp_path / "result-displaced.h5")
    assert [(job.status, job.test["settings"]["seed"]) for job in (displaced, second)] == [(4, 1), (0, 2)]
    assert "Saved in result-displaced.h5" in displaced.stdout


def test_links_are_written_through_and_a_private_file_stays_private(run, tmp_path):
    (tmp_path / "store").mkdir()
    (tmp_path / "result.h5").symlink_to("store/next")
    (tmp_path / "store/next").symlink_to("new.h5")
    (tmp_path / "a.xml").symlink_to("store/old.xml")
    (tmp_path / "store/old.xml").touch(mode=0o600)
    assert run(f"{QUICK} --junit a.xml").status == 0
    assert [(tmp_path / name).is_symlink() for name in ("result.h5", "store/next", "a.xml")] == [True] * 3
    assert h5py.is_hdf5(tmp_path / "store/new.h5")
    assert ET.parse(tmp_path / "store/old.xml").getroot().tag == "testsuites"
    assert (tmp_path / "store/old.xml").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("redirection", ["2>/dev/full", "2>&-"])
def test_a_job_does_not_depend_on_its_log(started, tmp_path, redirection):
    shell = ["sh", "-c", f'exec "$@" {redirection}', "sh"]
    job = finished(started(f"{QUICK} -o result.h5", shell), tmp_path / "result.h5")
    assert (job.status, job.test["verdict"]) == (0, "VALID")
    assert started("--model absent", shell).wait(200) == 2


def test_a_job_outlives_the_reader_of_its_log(started, tmp_path):
    reading, writing = os.pipe()
    os.close(reading)
    job = finished(started(f"{QUICK} -o result.h5", stderr=writing), tmp_path / "result.h5")
    os.close(writing)
    assert (job.status, job.test["verdict"]) == (0, "VALID")


def test_output_that_cannot_be_written_is_an_error(tmp_path):
    commands = [
        f"run {QUICK} -o a.h5",
        f"run {QUICK} --dry-run",
        "show a.h5 --json",
        "show a.h5",
        "list",
        "--version",
    ]
    for command in commands:
        with Path("/dev/full").open("w") as full:
            words = [os.environ["HPINFER"], *command.split()]
            job = subprocess.run(
                words, cwd=tmp_path, stdout=full, stderr=subprocess.PIPE, text=True, check=False
            )
        assert (job.returncode, "cannot write to standard output" in job.stderr) == (3, True), command


def saved_runs(file):
    with h5py.File(file) as result:
        return len(result["tests"])


def test_a_thousand_runs_are_saved_whole(started, tmp_path):
    file = tmp_path / "result.h5"
    with (tmp_path / "log").open("w") as log:
        job = started(f"{TINY_RUNS} --repeat 1000 --timeout 5 -o result.h5", stdout=log, stderr=log)
        assert job.wait(900) == 0
    with h5py.File(file) as result:
        assert result.attrs["complete"]
        assert [run.attrs["repeat_index"] for run in result["tests"].values()] == list(range(1000))
        assert set(result["repeats/runs"]) == {1000}
        # A run's size depends on the host's speed, so a copy of every tenth run is the yardstick.
        with h5py.File(tmp_path / "tenth.h5", "w") as tenth:
            for name in list(result["tests"])[::10]:
                result["tests"].copy(name, tenth)
    # What a save replaces does not pile up in the file. A copy is packed a sixth more tightly.
    assert file.stat().st_size < 1.25 * 10 * (tmp_path / "tenth.h5").stat().st_size


@pytest.mark.parametrize(("fault", "status"), [("device-error", 3), ("freeze", 3), ("SIGUSR1", 4)])
def test_runs_whose_save_was_put_off_outlast_an_error_or_a_stop(run, fault, status):
    # Every save takes 0.3 s, and the fault strikes after some tens of runs.
    slow_disk = {"PLANTED_FSYNC_MS": "150"}
    job = run(
        "--model delay --duration 0.001 --repeat 500 --timeout 2",
        ranks=2,
        fault=(fault, 1),
        variables=slow_disk,
    )
    assert (job.status, len(job.messages)) == (status, 1), job.stderr
    assert saved_runs(job.file) == len(re.findall(r"samples/s, VALID", job.stderr)) > 1


def test_a_full_disk_leaves_the_last_file_whole(hpinfer, tmp_path):
    (tmp_path / "disk").mkdir()
    in_small_disk = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    mount = "mount -t tmpfs -o size=700k none disk"
    if subprocess.run([*in_small_disk, mount], cwd=tmp_path, check=False).returncode != 0:
        pytest.skip("no file system can be mounted here")
    script = f'{mount} && "$@" -o disk/result.h5; status=$?; cp -a disk kept; exit $status'
    command = [
        *in_small_disk,
        script,
        "sh",
        os.environ["HPINFER"],
        "run",
        *TINY_RUNS.split(),
        "--repeat",
        "10000",
    ]
    job = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120, check=False)
    assert job.returncode == 3
    assert "No space left" in job.stderr
    assert os.listdir(tmp_path / "kept") == ["result.h5"]
    with h5py.File(tmp_path / "kept/result.h5") as kept:
        saved = len(kept["tests"])
    assert f"this holds {saved} of" in hpinfer("show kept/result.h5").stdout
    assert int(re.search(r"this holds (\d+) of", job.stdout)[1]) > saved
