"""The command line, and bad input."""

import json
import re
from pathlib import Path

import h5py
import pytest

QUICK = "--model delay --duration 0.1"
HERE = Path(__file__).parent


def test_show_repeats_the_report_and_json_has_the_promised_keys(hpinfer, run):
    job = run(QUICK, ranks=2)
    assert job.status == 0
    assert hpinfer("show result.h5").stdout in job.stdout
    assert {
        "format_version",
        "ranks",
        "nodes",
        "complete",
        "official",
        "score",
        "acceptance",
    } <= job.result.keys()
    unmeasured = ["tokens_per_s", "ttft_ms", "tpot_ms", "residual", "rate_offered", "flops_per_sample"]
    assert [job.test[key] for key in unmeasured] == [None] * len(unmeasured)
    assert job.result["build"].keys() >= {"version", "commit", "compiler", "flags"}
    assert job.result["libraries"].keys() >= {"MPI", "HDF5"}
    assert "" not in job.result["libraries"]["MPI"].replace("\t", "  ").split(" ")
    assert all(rank["cpus"] and rank["timer_resolution_s"] > 0 for rank in job.result["rank_info"])


@pytest.mark.parametrize("ranks", [1, 3])
@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--model resnet5", ["resnet5", "resnet50"]),
        ("--modle delay", ["--modle", "--model"]),
        ("deck.toml --batch 1, 2", ["one argument too many"]),
        ("--model delay --duration -1", ["--duration"]),
        ("--model delay --backend cuda", ["--backend cuda", "--backend cpu"]),
        ("--model delay --transport nccl", ["--transport nccl", "mpi"]),
        ("--model resnet50 --precision fp8", ["fp8", "fp32"]),
        ("--model delay --placement clients:3", ["clients:3", "no server"]),
        ("--model delay --payload 20000000 --batch 65536", ["--batch 65536", "does not fit"]),
        ("--model someone/absent", ["download someone/absent"]),
        ("--model delay -o missing/result.h5", ["missing"]),
        ("absent.toml", ["absent.toml"]),
    ],
)
def test_bad_input_gets_one_message_before_any_measuring(hpinfer, tmp_path, options, words, ranks):
    job = hpinfer(f"run {options}", ranks=ranks)
    assert job.status == 2
    (message,) = job.messages
    assert all(word in message for word in words), message
    assert not list(tmp_path.iterdir())


def test_a_mistake_in_the_last_test_of_a_deck_stops_the_first(hpinfer, tmp_path):
    (tmp_path / "deck.toml").write_text(
        '[[test]]\nmodel = "delay"\n\n[[test]]\nmodel = "resnet50"\nprecision = "fp8"\n'
    )
    job = hpinfer("run deck.toml", ranks=2)
    assert job.status == 2
    assert "deck.toml:6" in job.messages[0]
    assert not list(tmp_path.glob("*.h5"))


def test_a_result_is_never_replaced_unasked(hpinfer, tmp_path):
    assert [hpinfer(f"run {QUICK}").status for _ in range(2)] == [0, 0]
    first, _ = sorted(tmp_path.glob("hpinfer-2*.h5"))
    before = first.read_bytes()
    job = hpinfer(f"run {QUICK} -o {first.name}")
    assert job.status == 2
    assert "--overwrite" in job.stderr
    assert first.read_bytes() == before


def test_a_dry_run_plans_for_gpus_that_are_not_here(hpinfer, tmp_path):
    job = hpinfer("run --model bert-large --backend cuda --batch 8,16 --duration 600 --dry-run")
    assert job.status == 0
    assert len(re.findall(r"[\d.]+ GiB on the GPU", job.stdout)) == 2
    assert "Expected time: 20 min" in job.stdout
    assert not list(tmp_path.iterdir())


def test_check_tells_what_passed_from_what_it_could_not_try(hpinfer):
    job = hpinfer("check", ranks=3)
    assert job.status == 0, job.stdout
    assert re.search(r"^PASS +fp32 .*attention", job.stdout, re.MULTILINE | re.IGNORECASE)
    assert re.search(r"^PASS +transport mpi", job.stdout, re.MULTILINE)
    assert re.search(r"^NOT CHECKED +transport nccl", job.stdout, re.MULTILINE)


def test_check_keeps_to_the_precision_that_is_asked_for(hpinfer):
    job = hpinfer("check --backend cpu --precision fp32")
    assert set(re.findall(r"^PASS +(fp32|fp16|bf16|fp8|int8) ", job.stdout, re.MULTILINE)) == {"fp32"}
    lacking = hpinfer("check --backend cpu --precision fp8")
    assert (lacking.status, "fp32" in lacking.stderr) == (2, True)


def test_list_and_help(hpinfer):
    assert re.search(r"bert-large +334\.1 M", hpinfer("list").stdout)
    assert hpinfer("run --help", ranks=2).stdout.count("--latency-bound") == 1
    assert "Examples:" in hpinfer("--help").stdout
    assert "did you mean 'show'" in hpinfer("shwo").stderr


def datasets_and_attributes(group):
    names = set(group.attrs)
    group.visititems(lambda path, item: names.update({path.split("/")[-1], *item.attrs}))
    return names


def test_a_file_of_format_1_opens_whole(hpinfer, run):
    old = HERE / "format-1.h5"
    result = json.loads(hpinfer(f"show '{old}' --json").stdout)
    assert [test["requests"] for test in result["tests"]] == [31, 16, 1]
    assert result["tests"][2]["tokens_per_s"] == pytest.approx(59.2724)
    assert [probe["valid"] for probe in result["probes"]] == [True] * 4
    assert (result["acceptance"]["verdict"], len(result["acceptance"]["suspects"])) == ("FAIL", 2)
    assert "format 1 fixture" in hpinfer(f"show '{old}'").stdout
    # A name that today's program no longer writes is one that it no longer reads.
    again = old.with_suffix(".toml")
    with h5py.File(old) as before, h5py.File(run(f"'{again}'", ranks=2).file) as now:
        assert datasets_and_attributes(before) <= datasets_and_attributes(now)
