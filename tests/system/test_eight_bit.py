"""8 bits through the real executable. The reference backend has both types on any machine."""

import os
import subprocess
from pathlib import Path

import pytest
from small_models import llama_with_outliers

ROOT = Path(__file__).parents[2]


def cpu_has_int8():
    listing = subprocess.check_output([os.environ["HPINFER"], "list"], text=True)
    return any(line.startswith("cpu") and "int8" in line for line in listing.splitlines())


@pytest.mark.parametrize("precision", ["fp8", "int8"])
def test_a_split_language_model_and_the_gemm_probe_are_valid(run, tmp_path, precision):
    (tmp_path / "deck.toml").write_text(
        '[[test]]\nprobe = "gemm"\n\n[[test]]\nmodel = "llama-tiny"\ntensor_parallel = 2\n'
        "batch = 4\ninput_tokens = 8\noutput_tokens = 4\n"
    )
    job = run(f"deck.toml --backend reference --precision {precision} --duration 0.2", ranks=2)
    assert job.status == 0, job.stdout + job.stderr
    assert (job.test["precision"], job.test["residual_limit"]) == (precision, 0.3)
    assert 0.02 < job.test["residual"] < 0.125
    assert not any("fitted" in note for note in job.test["notes"])
    assert {row["figure"] for row in job.result["probes"][0]["rows"]} == {f"gemm-{precision}"}


@pytest.mark.parametrize("split", ["--tensor-parallel 2", "--pipeline-parallel 2 --kv-cache fp8"])
def test_a_checkpoint_with_outliers_passes_in_int8_and_says_how(run, tmp_path, split):
    llama_with_outliers(tmp_path / "model")
    options = "--backend reference --precision int8 --batch 4 --input-tokens 32 --output-tokens 4"
    job = run(f"--model model {options} {split} --duration 0.2", ranks=2)
    assert job.status == 0, job.stdout + job.stderr
    assert 0.01 < job.test["residual"] < 0.2
    (note,) = [note for note in job.test["notes"] if "fitted" in note]
    assert note.endswith("a scale for each channel: 7. Products that stay wide: 1.")


def test_int8_on_the_cpu_is_valid_and_still_shows_a_fault(run):
    if not cpu_has_int8():
        job = run("--model resnet50 --precision int8")
        assert (job.status, "it has" in job.messages[0]) == (2, True)
        pytest.skip("this CPU has no VNNI, and refused int8")
    job = run(
        "--model resnet50 --precision int8 --batch 1 --duration 0.3", ranks=2, fault=("skipped-layer", 1)
    )
    (reason,) = job.test["reasons"]
    assert ("rank 1 on" in reason, "rank 0 on" in reason, "residual" in reason) == (True, False, True)


def test_the_official_deck_is_the_16_bit_one_in_fp8(hpinfer):
    def plan(deck):
        job = hpinfer(f"run {ROOT}/inputs/{deck} --backend cuda --dry-run")
        assert job.status == 0, job.stderr
        return [line for line in job.stdout.splitlines() if "memory" not in line]

    assert plan("official-8bit.toml") == plan("official.toml --precision fp8")
