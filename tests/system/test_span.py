"""The small class of Rspan, from the shipped deck to a ranked row."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
DECK = ROOT / "inputs/small-span.toml"


def test_experts_on_two_nodes_give_a_score_that_the_ranking_confirms(run, made_up_nodes):
    # Short requests and loose bounds, so that the verdict does not depend on this machine's speed.
    light = "--duration 1 --load 0.3 --min-requests 500 --input-tokens 4 --output-tokens 2"
    options = f"{DECK} --expert-parallel 2 {light} --ttft-bound 30000 --tpot-bound 30000"
    # Each rank takes itself to be alone on its node, and would use all cores.
    job = run(options, ranks=2, variables=made_up_nodes.variables(gpus="") | {"OMP_NUM_THREADS": "1"})
    assert job.status == 0, job.stdout + job.stderr
    score, span = job.result["score"], job.result["score"]["span"]
    assert (score["class"], span["expert_group_nodes"], span["spans_nodes"]) == ("small", 2, True)
    assert [reason.partition(":")[0] for reason in span["unofficial_reasons"]] == [
        "the lengths are fixed",
        "shorter than 15 s",
        "the bounds are looser than the rules'",
    ]
    assert score["rspan_tflop_per_s"] == job.test["tflop_per_s"]
    assert span["tokens_per_s"] == pytest.approx(2 * job.test["samples_per_s"])
    assert "Score, small class" in job.stdout and "Rspan: UNOFFICIAL" in job.stdout

    command = [sys.executable, "-B", "-m", "hpinfer_report", "rank", job.file, "--format", "json"]
    (table,) = json.loads(subprocess.check_output(command, cwd=ROOT / "analysis"))["tables"]
    assert table["title"].startswith("Unofficial results of Rspan, small class")
    assert table["rows"][0]["rspan_tflop_per_s"] == pytest.approx(score["rspan_tflop_per_s"])


def test_a_dry_run_foresees_that_experts_within_nodes_are_unofficial(hpinfer, made_up_nodes):
    job = hpinfer(
        f"run {DECK} --expert-parallel 2 --dry-run", ranks=4, variables=made_up_nodes.variables(2, gpus="")
    )
    assert "Rspan will be UNOFFICIAL" in job.stdout and "above the 2 rank(s) of a node" in job.stdout
