"""The emulated cluster notices what a real one would, and hpinfer then ends with the cause."""

import pytest

TEXT = "run --model bert --batch 8 --duration 0.5"
SPLIT = "run --model llama --input-tokens 6 --output-tokens 2 --batch 4 --tensor-parallel 2 --duration 5"
# With this, a job that waits for the watchdog outlasts the test's own limit.
NO_WATCHDOG = "--timeout 1000"


def test_a_dropped_stream_wait_is_caught(cluster):
    job = cluster(f"{TEXT} --transport nccl", (2, 1), fault=("dropped-wait", 1))
    # The model reads its input too early; or worse, a batch ends before its copy does.
    if job.status == 3:
        assert "rank 1 on node1" in job.messages[0] and "cudaErrorNotReady" in job.messages[0]
    else:
        assert job.status == 1 and not any("rank 0" in reason for reason in job.test["reasons"])
        assert any("rank 1 on node1" in reason and "checksum" in reason for reason in job.test["reasons"])


def test_an_ungrouped_send_never_ends(cluster):
    job = cluster("run --model delay --transport nccl --timeout 3", (2, 1), fault=("ungrouped-send", "all"))
    assert job.status == 3
    assert "while connecting over nccl: a transfer has not ended after 3 s" in job.messages[0]


@pytest.mark.parametrize(
    ("fault", "cause"), [("device-not-set", "Duplicate GPU"), ("memory-on-other-device", "cudaMemsetAsync")]
)
def test_a_wrong_device_is_refused(cluster, fault, cause):
    job = cluster(f"{TEXT} --transport nccl", (1, 2), fault=(fault, 1))
    assert job.status == 3
    assert cause in job.messages[0]


@pytest.mark.parametrize(
    ("command", "fault", "phase"),
    [
        (TEXT, "dead-link", "connecting over nccl"),
        (SPLIT, "dead-link", "connecting the shards"),
        ("run --probe collectives", "dead-link", "running the collectives probe"),
        (TEXT, "link-dies", "running bert"),
        (SPLIT, "link-dies", "running llama"),
    ],
)
def test_a_dead_link_ends_the_job_with_nccls_cause(cluster, command, fault, phase):
    job = cluster(f"{command} --transport nccl {NO_WATCHDOG}", (2, 1), fault=(fault, 1))
    assert job.status == 3
    (message,) = job.messages
    assert "rank 1 on node1" in message and f"while {phase}" in message
    assert "network error" in message and "retries exceeded" in message


def test_a_device_error_shows_the_xid_and_the_plans(cluster):
    job = cluster(f"{TEXT} --transport mpi", (2, 1), fault=("launch-failure", 1))
    assert job.status == 3
    assert "rank 1 on node1" in job.messages[0] and "unspecified launch failure" in job.messages[0]
    assert "  Xid 13\n" in job.stderr
    assert "    cublaslt stand-in: " in job.stderr


def test_switches_and_too_few_queues_draw_warnings_and_an_unknown_switch_is_refused(cluster):
    job = cluster(TEXT, (1, 1), HPINFER_DISABLE="cublaslt", CUDA_DEVICE_MAX_CONNECTIONS="1")
    assert job.status == 0, job.stderr
    assert not any("cublaslt" in plan for plan in job.plans.values())
    for text in ("\n".join(job.messages), "\n".join(job.result["notes"])):
        assert "turns off cublaslt" in text and "CUDA_DEVICE_MAX_CONNECTIONS=1" in text
    job = cluster(TEXT, (1, 1), HPINFER_DISABLE="cublas")
    assert job.status == 2 and "'cublas' is not one of early-starts" in job.messages[0]
