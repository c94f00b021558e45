"""Launches that would waste an allocation are refused with their fix, and large ones work."""

import os
import statistics
import subprocess
import sys
import time

import pytest
from made_up_nodes import BUS_ID

QUICK = "--model delay --duration 0.1"


def refusal(job):
    assert job.status == 2, job.stderr
    assert not job.file.exists()
    (message,) = job.messages
    return message


def test_singletons(run):
    message = refusal(run(QUICK, variables={"SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "0"}))
    assert "started 4 ranks" in message
    assert "--mpi=pmix" in message


def test_mixed_builds(run):
    message = refusal(run(f"{QUICK} --force", ranks=3, fault=("other-build", 2)))
    assert all(words in message for words in ("rank 2 on", "0ld0ld0", "the same file"))


def test_a_gpu_is_shared_only_on_request(run, made_up_nodes):
    how = {"ranks": 2, "variables": made_up_nodes.variables(node_ranks=2)}
    assert "2 ranks share the GPU GPU-a-0" in refusal(run(QUICK, **how))
    assert run(f"{QUICK} --devices 0,0", **how).status == 0


def test_binding_that_hides_a_gpu_from_nccl(run, made_up_nodes):
    other = "0000:5e:00.0"
    minors = {
        f"proc/driver/nvidia/gpus/{bus}/information": f"Device Minor: {n}"
        for n, bus in enumerate((BUS_ID, other))
    }
    made_up_nodes.write(0, {**minors, "dev/nvidia0": ""})
    how = {"ranks": 2, "variables": made_up_nodes.variables(2, f"GPU-a@{BUS_ID} GPU-b@{other}")}
    message = refusal(run(f"{QUICK} --transport nccl", **how))
    if "without NCCL" in message:
        pytest.skip("this build has no NCCL")
    assert all(words in message for words in (other, "--gpus-per-node", "--transport mpi"))
    assert run(f"{QUICK} --transport mpi", **how).status == 0


def test_all_threads_on_one_core(run, made_up_nodes):
    cpu = min(os.sched_getaffinity(0))
    folder = "sys/devices/system/cpu"
    made_up_nodes.write(
        1, {f"{folder}/online": "0-63", f"{folder}/cpu{cpu}/topology/thread_siblings_list": cpu}
    )
    how = {"ranks": 2, "last_rank_under": ["taskset", "-c", str(cpu)], "variables": made_up_nodes.variables()}
    message = refusal(run(f"{QUICK} --transport mpi", **how))
    assert all(words in message for words in ("rank 1 on node1", "one core", "--bind-to none"))
    forced = run(f"{QUICK} --transport mpi --force", **how)
    assert forced.status == 0
    assert any("one core" in note for note in forced.result["notes"])


def test_a_plan_longer_than_the_job(run):
    limit = {"SLURM_JOB_END_TIME": str(int(time.time()) + 600)}
    assert "--time=" in refusal(run("--model delay --duration 400 --repeat 2", variables=limit))
    assert run(QUICK, variables=limit).status == 0


def test_mig_slices_run_labelled_and_their_gpu_is_metered_once(run, made_up_nodes):
    slices = made_up_nodes.variables(2, f"MIG-a@{BUS_ID} MIG-b@{BUS_ID}")
    job = run("--model delay --service-time 20 --duration 2", ranks=2, variables=slices)
    assert job.status == 0
    assert [rank["device_uuid"] for rank in job.result["rank_info"]] == ["MIG-a-0", "MIG-b-0"]
    assert "MIG slices" in job.stdout
    (board,) = [total for total in job.test["energy"] if total["scope"] == "gpu-board"]
    assert (board["devices"], board["mean_w"]) == (1, pytest.approx(300, rel=0.2))


def test_64_ranks_take_no_more_memory_each_and_no_more_lines_than_8(run):
    sizes = []
    for ranks in (8, 64):
        job = run("--model delay --service-time 100 --duration 1", ranks=ranks)
        assert (job.status, job.result["ranks"]) == (0, ranks), job.stderr
        rows = job.test["ranks"]
        assert all(row["served"] > 0 for row in rows)
        memory = statistics.median(row["peak_memory_bytes"] for row in rows)
        sizes.append((memory, len(job.stdout.splitlines())))
    (few_bytes, few_lines), (many_bytes, many_lines) = sizes
    assert many_bytes < 1.25 * few_bytes
    assert many_lines <= min(few_lines + 3, 60)


def test_peak_memory_leaves_out_that_of_the_program_that_started_hpinfer(run):
    ballast = 1_000_000_000
    launcher = f"import os, sys; held = b'x' * {ballast}; os.execv(sys.argv[1], sys.argv[1:])"
    job = run(QUICK, ranks=2, last_rank_under=[sys.executable, "-c", launcher])
    assert 1e6 < job.test["ranks"][-1]["peak_memory_bytes"] < ballast / 2


def test_only_one_rank_exits_with_the_status(tmp_path):
    rank = ["sh", "-c", '"$0" run --model absent; echo $?', os.environ["HPINFER"]]
    statuses = subprocess.check_output([os.environ["MPIEXEC"], "-n", "3", *rank], cwd=tmp_path, text=True)
    assert sorted(statuses.split()) == ["0", "0", "2"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ('"$@" --scenario server', "scenario=server"),
        ('"$@" --seed 1,2', "seed=2"),
        ('"$@" --devices 0', "devices="),
        ('"$@" --dry-run', "'run --dry-run' where rank 0 has 'run'"),
        ('"$@" --modle', "unknown option '--modle'"),
        ('"$1" check', "'check' where"),
    ],
)
def test_ranks_with_different_options(run, change, words):
    message = refusal(run(QUICK, ranks=3, last_rank_under=["sh", "-c", f"exec {change}", "sh"]))
    assert "rank 2 on" in message and words in message


def test_ranks_that_see_different_files(run, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "ids.jsonl").write_text("[1, 2]\n")
    (tmp_path / "elsewhere/ids.jsonl").write_text("[1, 2, 3]\n")
    job = run("--model llama-tiny --inputs ids.jsonl", ranks=2, last_rank_under=["env", "--chdir=elsewhere"])
    assert all(words in refusal(job) for words in ("rank 1 on", "inputs ids.jsonl", "different files"))
