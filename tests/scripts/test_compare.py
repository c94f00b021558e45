"""benchmarks/compare: its arithmetic against made-up cases, and its profile against the published count."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
sys.path.append(str(ROOT / "benchmarks"))

from comparison.contests import winners  # noqa: E402
from comparison.figures import interleave, ratio  # noqa: E402
from comparison.machine import NotMeasured  # noqa: E402


def test_pairs_alternate_and_a_drift_that_both_sides_share_cancels():
    order = []

    def side(name, speed):
        return lambda pair: order.append(name) or speed * 2**pair

    figure = ratio("", *interleave(4, side("a", 3), side("b", 2)), "")
    assert "".join(order) == "abbaabba"
    assert (figure.value, *figure.interval) == pytest.approx((1.5, 1.5, 1.5))
    low, high = ratio("", [1, 2, 1, 2], [1, 1, 1, 1], "").interval
    assert 1 <= low < 2**0.5 < high <= 2


def test_a_row_names_the_fusions_that_won_and_fails_on_a_wrong_plan_of_ours():
    plans = {
        "conv fp8": "own tiles",
        "conv fp8 dropped": "cudnn eng1: unknown engine",
        "gated to fp8": "apart",
    }
    assert [line.strip() for line in winners(plans)] == ["gated to fp8: apart"]
    for wrong in ("own bottleneck: is off by 3", "cudnn: refused; own tiles: gives 1", "8 at a time: is off"):
        with pytest.raises(NotMeasured, match=wrong):
            list(winners(plans | {"bottleneck dropped": wrong}))


def compare(*arguments):
    if not (ROOT / "build/benchmarks/model_benchmark").exists():
        pytest.skip("it measures build/, and there is none")
    return subprocess.run(
        [ROOT / "benchmarks/compare", "--backend=cpu", *arguments], capture_output=True, text=True
    )


def test_a_profile_counts_resnets_operations(tmp_path):
    first = compare("--list").stdout.split()[0]
    done = compare(
        f"^{first}", "--no-peers", "--profile", "--pairs=2", "--seconds=0.05", "--json", tmp_path / "out"
    )
    assert done.returncode == 0, done.stdout + done.stderr
    rate, share = json.loads((tmp_path / "out").read_text())[first]["figures"]
    batch = int(rate["detail"].split()[1].rstrip(","))
    (whole,) = (line.split() for line in done.stdout.splitlines() if line.startswith("    all "))
    assert (int(whole[1]), float(whole[4]) / batch) == (57, pytest.approx(8.18, abs=0.01))
    # A window of one pixel with stride 2 reads a quarter of its input.
    (strided,) = (line.split() for line in done.stdout.splitlines() if "1x1/2 at 56" in line)
    elements = batch * 28**2 * (256 + 512) + 256 * 512
    assert float(strided[-2]) == pytest.approx(elements * int(first[-2:]) / 8e6, abs=0.06)
    assert share["name"] == "share of the GEMM rate"


@pytest.mark.parametrize(
    ("argument", "word"), [("nothing", "no row"), ("(", "regular"), ("--pairs=1", "pairs")]
)
def test_bad_arguments_are_named(argument, word):
    done = compare(argument)
    assert (done.returncode, word in done.stderr) == (2, True)
