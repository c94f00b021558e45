"""A trained mixture of experts, whose router makes the picks."""

import pytest
from downloads import GRANITE, model_folder


@pytest.mark.parametrize("ranks", [1, 2])
def test_granite_is_valid(run, ranks):
    model_folder(GRANITE)
    lengths = "--input-tokens 16 --output-tokens 4"
    job = run(f"--model {GRANITE} --expert-parallel {ranks} {lengths} --batch 2 --duration 1", ranks=ranks)
    assert job.status == 0, job.stdout + job.stderr
    test = job.test
    assert (test["verdict"], test["settings"]["routing"]) == ("VALID", "model")
    assert test["residual"] > 0 and test["replay"]["replayed_answers"] >= ranks
    assert bool(test["tokens"]["exchanged_bytes"]) == (ranks > 1)
