"""The probes, as a user runs them."""

import os
import signal
import statistics
import subprocess
import time
from collections import Counter
from datetime import datetime

import pytest

ALL = "gemm,memory,host-device,links,collectives,burn"


def by_name(job):
    assert job.status == 0, job.stdout + job.stderr
    return {probe["settings"]["probe"]: probe for probe in job.result["probes"]}


def ranks_by_figure(probe):
    return Counter(row["figure"] for row in probe["rows"])


def seconds_of(probe):
    start, end = (datetime.fromisoformat(probe[key]) for key in ("start_utc", "end_utc"))
    return (end - start).total_seconds()


@pytest.mark.parametrize("ranks", [1, 2, 3, 5])
def test_every_probe_gives_its_figures_checked(run, ranks):
    job = run(f"--probe {ALL} --duration 0.2", ranks=ranks)
    probes = by_name(job)
    gemm = ranks_by_figure(probes["gemm"])
    assert ({"gemm-fp32", "gemm-fp64"} <= set(gemm), set(gemm.values())) == (True, {ranks})
    assert ranks_by_figure(probes["memory"]) == {"memory-read": ranks, "memory-copy": ranks}
    assert len(probes["links"]["rows"]) == ranks * (ranks - 1)
    assert len(ranks_by_figure(probes["collectives"])) == (3 if ranks > 1 else 0)
    assert (len(probes["burn"]["rows"]), probes["host-device"]["rows"]) == (ranks, [])
    for probe in probes.values():
        assert probe["valid"]
        assert probe["rows"] or probe["notes"][0] in " ".join(job.stdout.split())
        for row in probe["rows"]:
            assert (row["checked"] >= 2, row["wrong"], row["figure"] in job.stdout) == (True, 0, True)


def test_64_ranks_have_few_partners_and_a_short_report(run):
    job = run("--probe links,collectives --duration 0.2", ranks=64)
    probes = by_name(job)
    assert Counter(row["rank"] for row in probes["links"]["rows"]) == dict.fromkeys(range(64), 7)
    assert "All-to-all runs in 4 groups of up to 16 ranks at once." in probes["collectives"]["notes"]
    factors = {
        row["figure"]: row["bus_bytes_per_s"] / row["bytes_per_s"] for row in probes["collectives"]["rows"]
    }
    assert factors == pytest.approx({"all-reduce": 63 / 32, "all-gather": 63 / 64, "all-to-all": 15 / 16})
    assert len(job.stdout.splitlines()) < 50


def test_the_burns_bits_depend_on_seed_and_precision_alone(run):
    job = run("--probe burn --duration 0.2 --precision fp32,fp64 --seed 1,2", ranks=3)
    digests = [{row["digest"] for row in probe["rows"]} for probe in job.result["probes"]]
    assert ([len(of_ranks) for of_ranks in digests], len(set.union(*digests))) == ([1] * 4, 4)
    again = by_name(run("--probe burn --duration 0.3 --precision fp64 --seed 2", ranks=3))
    assert {row["digest"] for row in again["burn"]["rows"]} == digests[3]


def test_the_duration_is_the_whole_probes_and_the_watchdog_sees_progress(run):
    probes = by_name(run("--probe gemm,memory,links,collectives --duration 4 --timeout 2", ranks=2))
    # Only a busy machine makes it longer, so that bound is loose. Each figure taking 4 s would break it.
    assert all(3.9 < seconds_of(probe) < 7.9 for probe in probes.values()), probes


@pytest.mark.parametrize("probe", ["burn", "memory", "links", "collectives"])
def test_a_signal_ends_an_hours_probe_and_keeps_what_came_before(hpinfer, tmp_path, probe):
    (tmp_path / "deck.toml").write_text(f'[[test]]\nprobe = "host-device"\n[[test]]\nprobe = "{probe}"\n')
    command = [os.environ["MPIEXEC"], "-n", "3", os.environ["HPINFER"], "run", "deck.toml", "-o", "result.h5"]
    command += ["--duration", "3600", "--backend", "cpu"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as job:
        try:
            next(line for line in job.stderr if line.startswith("[2/2]"))
            time.sleep(1)
            job.send_signal(signal.SIGUSR1)
            job.communicate(timeout=60)
        finally:
            job.terminate()
    assert job.returncode == 4
    saved = hpinfer("show result.h5").result
    assert [probe["settings"]["probe"] for probe in saved["probes"]] == ["host-device"]


def test_each_direction_of_a_link_has_its_shaped_rate(run, shaped_link):
    rates = [4e6, 8e6]
    for host, rate in enumerate(rates):
        shaped_link.shape(rate, host=host)
    rows = by_name(run("--probe links --duration 8", across=shaped_link))["links"]["rows"]
    pairs = [row for row in rows if row["figure"] == "link-between-nodes"]
    assert [row["rank"] for row in pairs] == [0, 1]
    assert [row["bytes_per_s"] for row in pairs] == pytest.approx(rates, rel=0.15)


def test_whole_nodes_and_halves_get_what_their_ports_carry(run, shaped_network):
    """Two ranks share each port, so rates that were taken apart and added up would be twice these."""
    shaped_network.ranks_per_host = 2
    shaped_network.shape(10e6)
    rows = by_name(run("--probe links --duration 12", across=shaped_network))["links"]["rows"]
    nodes = [row["bytes_per_s"] for row in rows if row["figure"] == "node-injection"]
    assert len(nodes) == 4 * 3
    assert statistics.median(nodes) == pytest.approx(10e6, rel=0.25)
    assert [row["bytes_per_s"] for row in rows if row["figure"] == "bisection"] == pytest.approx(
        [20e6], rel=0.35
    )


def test_bus_bandwidth_is_the_shaped_rate(run, shaped_network):
    shaped_network.shape(25e6)
    # The largest size runs only once or twice, so one stall of TCP can cost it a quarter.
    for _ in range(3):
        rows = by_name(run("--probe collectives --duration 12", across=shaped_network))["collectives"]["rows"]
        by_size = sorted(rows, key=lambda row: row["size_bytes"])
        largest = {row["figure"]: row["bus_bytes_per_s"] for row in by_size}
        if largest["all-gather"] > 0.8 * 25e6:
            break
    # Three TCP streams that share a shaper lose packets, and end unevenly.
    assert 0.4 < largest.pop("all-to-all") / 25e6 < 1.2
    assert largest == pytest.approx({"all-reduce": 25e6, "all-gather": 25e6}, rel=0.2)
