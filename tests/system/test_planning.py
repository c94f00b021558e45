"""--plan-for, against arithmetic on the models' published shapes."""

import re
from pathlib import Path

import pytest

CURVE = Path(__file__).resolve().parents[2] / "inputs/curve.toml"


@pytest.fixture
def plan(hpinfer):
    def text(options):
        job = hpinfer(f"run --dry-run {options}")
        assert job.status == 0, job.stderr
        return job.stdout

    return text


@pytest.mark.parametrize(("gb", "ranks_each"), [(80, 4), (141, 2), (288, 1)])
def test_the_layout_and_the_sequences_follow_from_the_memory(plan, gb, ranks_each):
    text = plan(f"--plan-for 16x4:{gb} --model llama3.1-70b --input-tokens 8192 --output-tokens 1024")
    assert text.startswith(f"Plan for 64 rank(s) on 16 node(s), each rank with a GPU of {gb} GB")
    assert "backend=cuda" in text and "took the CPU" not in text
    assert f"tensor_parallel={ranks_each} " in text
    assert 0.9 * gb < float(re.search(r"up to ([\d.]+) GiB on the GPU", text)[1]) < gb
    each, in_all = map(
        int, re.search(r"fit: (\d+) of 9216 tokens in each replica, and (\d+) in all", text).groups()
    )
    # 141 GB of weights; and a token has keys and values for 80 layers and 8 heads of 128.
    most = (ranks_each * gb * 2**30 - 141.1e9) / (9216 * 2 * 80 * 8 * 128 * 2)
    assert 0.8 * most < each < most and each >= 32 and in_all == each * 64 // ranks_each


def test_the_curve_has_each_layout_that_fits_from_one_user_for_each_replica(plan):
    text = plan(f"{CURVE} --plan-for 16x4:80")
    curves = re.findall(
        r"tensor_parallel=(\d) pipeline_parallel=(\d) input_tokens=(\d+) output_tokens=1024.*\n"
        r" +users: ([\d, ]+)",
        text,
    )
    layouts = [(1, 1), (2, 1), (1, 2), (4, 1), (2, 2), (1, 4)]
    assert [tuple(map(int, curve[:3])) for curve in curves] == [
        (*layout, n) for n in (1024, 8192) for layout in layouts
    ]
    for tensor, stages, _, users in curves:
        users = [int(count) for count in re.findall(r"\d+", users)]
        assert users[:-1] == [64 // int(tensor) // int(stages) * 2**step for step in range(len(users) - 1)]
        assert users[-2] < users[-1] <= 2 * users[-2]
    assert "tensor_parallel=1 pipeline_parallel=1" not in plan(
        f"{CURVE} --plan-for 16x4:80 --model llama3.1-70b"
    )
    assert "expert_parallel=4" in plan(f"{CURVE} --plan-for 2x4 --model qwen3-30b-a3b")


def test_a_curve_of_users_who_think_starts_with_enough_of_them(plan):
    text = plan("--plan-for 1x2 --model delay --scenario users --think-time 60 --duration 90")
    assert "users: 32, 64, " in text


def test_the_time_to_ask_for_covers_the_tests(plan):
    assert "Ask for more than --time=" in plan("--plan-for 2x4 --model delay --min-requests 1000000")
    text = plan("--plan-for 2x4 --model delay --duration 3600 --repeat 2 --transport mpi")
    hours, minutes = map(int, re.search(r"--time=(\d+):(\d+):00", text).groups())
    assert 120 < 60 * hours + minutes < 140


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--dry-run --plan-for 16", "write 16x4:80"),
        ("--dry-run --plan-for 16x0", "GPUs on each node"),
        ("--plan-for 16x4", "requires --dry-run"),
        ("--dry-run --plan-for 1x2:24 --model llama3.1-70b", "does not fit"),
        ("--dry-run --plan-for 3x1 --model llama3.1-8b --tensor-parallel 2", "the 3 rank(s) that serve"),
    ],
)
def test_a_job_that_cannot_be_is_refused(hpinfer, options, message):
    job = hpinfer(f"run {options}")
    assert job.status == 2 and message in job.messages[0]
