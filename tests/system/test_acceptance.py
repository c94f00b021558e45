"""Acceptance names each planted fault, and nothing else."""

import re
from xml.etree import ElementTree

import h5py
import pytest
from made_up_nodes import BUS_ID, PORT

# Its batches sleep, so its rate holds on a busy machine.
DEVICES = "--model delay --service-time 50 --placement local --transport mpi --duration 2"


@pytest.fixture
def accept(run, tmp_path):
    def start(options, table="", **how):
        (tmp_path / "deck.toml").write_text(f"[accept]\n{table}")
        return run(f"deck.toml {options}", **how)

    return start


def the_suspect(job):
    assert (job.status, job.result["acceptance"]["verdict"]) == (1, "FAIL"), job.stdout
    suspect, *others = job.result["acceptance"]["suspects"]
    assert not others, job.stdout
    assert suspect["reason"].split("; ")[0] in " ".join(job.stdout.split()[:100])
    return suspect


def blame(job):
    suspect = the_suspect(job)
    return suspect["rank"], suspect["peer_rank"], suspect["part"], suspect["check"]


def test_healthy_nodes_pass_and_what_was_not_checked_says_so(accept, made_up_nodes):
    job = accept(DEVICES, "require = ['ecc', 'ports']", ranks=3, variables=made_up_nodes.variables())
    assert (job.status, job.result["acceptance"]["verdict"]) == (0, "PASS"), job.stdout
    checks = {row["check"]: row for row in job.result["acceptance"]["checks"] if row["host"] == "node2"}
    assert {checks[name]["outcome"] for name in ("ecc", "throttling", "ports", "device-peers")} == {"PASS"}
    assert checks["burn-in"]["outcome"] == "NOT CHECKED"
    assert all(row["detail"] for row in checks.values() if row["outcome"] == "NOT CHECKED")


def test_a_rank_slowed_by_a_quarter(accept, hpinfer, made_up_nodes, tmp_path):
    nodes = made_up_nodes.variables()
    job = accept(f"{DEVICES} --junit result.xml", ranks=3, fault=("slow-device", 1), variables=nodes)
    assert blame(job) == (1, None, "device", "device-peers")
    suspect = the_suspect(job)
    assert suspect["measured"] / suspect["expected"] == pytest.approx(0.75, abs=0.08)
    assert (suspect["measurements"], len(job.result["tests"]), len(job.result["retests"])) == (2, 1, 1)
    assert f"node1, rank 1, device, GPU-a-1 at {BUS_ID}" in job.stdout
    assert hpinfer("show result.h5 --exclude").stdout == "node1\n"
    failed = ElementTree.parse(tmp_path / "result.xml").findall(".//testcase[failure]")
    assert [(case.get("classname"), case.get("name")) for case in failed] == [("node1", "device-peers")]


def test_a_rank_that_is_slow_only_once_is_not_named(accept, made_up_nodes):
    # The probe unloads the model, so that the retest loads it anew.
    nodes = made_up_nodes.variables()
    tests = "[[test]]\nmodel = 'delay'\nservice_time = 50\nplacement = 'local'\nduration = 2\n"
    tests += "[[test]]\nprobe = 'collectives'\nduration = 0.1\n"
    job = accept("--transport mpi", tests, ranks=3, fault=("slow-at-first", 1), variables=nodes)
    assert (job.status, job.result["acceptance"]["verdict"]) == (0, "WARN"), job.stdout
    (warning,) = job.result["acceptance"]["warnings"]
    assert (warning["rank"], "passed when measured again" in warning["reason"]) == (1, True)


def test_a_job_that_lost_its_retest_resumes_with_it(accept, hpinfer, made_up_nodes):
    how = {"ranks": 3, "fault": ("slow-device", 1), "variables": made_up_nodes.variables()}
    with h5py.File(accept(DEVICES, **how).file, "r+") as saved:
        del saved["retests/0000"]
    for words in ("again for a suspect", "has every run already"):
        job = hpinfer(f"run deck.toml {DEVICES} -o result.h5 --resume", **how)
        assert words in job.stderr
        assert (the_suspect(job)["measurements"], len(job.result["retests"])) == (2, 1)
        assert len(job.result["resumed_utc"]) == 1


def test_every_term_is_accounted_for(accept, made_up_nodes, tmp_path):
    table = "min_samples_per_s.delay = 17\nmin_link_gb_per_s = 40\npower_limit_w = 700\nrequire = 'ecc'"
    nodes = made_up_nodes.variables()
    job = accept(f"{DEVICES} --junit result.xml", table, ranks=3, fault=("slow-device", 1), variables=nodes)
    assert "min_link_gb_per_s: the job has no links probe" in job.messages[0]
    terms = {term["key"]: term for term in job.result["acceptance"]["terms"]}
    assert {key: (term["required"], term["measured"], term["outcome"]) for key, term in terms.items()} == {
        "min_samples_per_s.delay": (17, pytest.approx(15, abs=1.5), "FAIL"),
        "min_link_gb_per_s": (40, None, "NOT CHECKED"),
        "power_limit_w": (700, 700, "PASS"),
        "require.ecc": (None, None, "PASS"),
    }
    assert re.search(r"delay +at least 17 samples/s +1\d\S* +FAIL +node1, rank 1, device", job.stdout)
    assert re.search(r"min_link_gb_per_s +at least 40 GB/s +- +NOT CHECKED", job.stdout)
    cases = ElementTree.parse(tmp_path / "result.xml").findall("testsuite[@name='terms']/testcase")
    assert [case[0].tag for case in cases] == ["system-out", "error", "failure", "system-out"]
    assert "required: at least 17 samples/s; worst: 1" in cases[2][0].get("message")


@pytest.mark.parametrize(
    ("term", "options", "lack"),
    [
        ("min_rserve_tflops = 1", "--model delay", "not the three Server tests"),
        ("min_link_gb_per_s = 1", "--probe links", "only one node"),
        ("min_all_reduce_gb_per_s = 1", "--probe collectives", "only one rank"),
        ("min_host_device_gb_per_s = 1", "--probe host-device", "no test on a GPU"),
        ("min_gemm_tflops = 1", "--probe gemm --precision fp32", "no gemm probe in 16 bits"),
        ("min_samples_per_s.delay = 1", "--model delay --scenario server", "no Offline test"),
        ("require = 'burn-in'", "--probe gemm", "no burn probe"),
        ("min_fp64_tflops = 1\nrequire_between_nodes = 'link-data'", "--probe gemm", None),
    ],
)
def test_a_term_that_cannot_be_measured_is_warned_of_at_the_start(accept, term, options, lack):
    warnings = [line for line in accept(f"{options} --dry-run", term).messages if "[accept]" in line]
    assert [lack in line for line in warnings] == ([True] if lack else [])


@pytest.mark.parametrize(("fault", "check"), [("throttling", "throttling"), ("ecc-errors", "ecc")])
def test_a_gpu_that_reports_trouble(accept, made_up_nodes, fault, check):
    job = accept(DEVICES, ranks=3, fault=(fault, 2), variables=made_up_nodes.variables())
    assert blame(job) == (2, None, "device", check)


def test_a_degraded_infiniband_port(accept, made_up_nodes):
    made_up_nodes.write(1, {f"{PORT}/rate": "100 Gb/sec (1X NDR)"})
    job = accept(DEVICES, ranks=3, variables=made_up_nodes.variables())
    assert blame(job) == (1, None, "port", "ports")
    assert "mlx5_0" in the_suspect(job)["reason"]


def test_a_shaped_link(accept, shaped_network):
    shaped_network.shape(20e6)
    shaped_network.shape(10e6, host=2)
    # In a shorter probe, the shaper's burst can add a quarter to the rate.
    deck = 'peer_gap = 0.25\n[[test]]\nprobe = "links"\nduration = 6\n[[test]]\nmodel = "delay"\nduration = 2'
    job = accept("--service-time 50 --placement local --transport mpi", deck, across=shaped_network)
    assert blame(job) == (2, None, "link", "link-peers")
    assert the_suspect(job)["measured"] == pytest.approx(10e6, rel=0.2)
    assert job.result["acceptance"]["exclude"] == "host2"


def test_a_rank_that_damages_what_it_sends(accept):
    job = accept("--probe links,collectives --duration 0.5", ranks=4, fault=("damaging-adapter", 1))
    assert blame(job) == (1, None, "link", "link-data")


def test_a_device_that_flips_a_bit(accept):
    # Three ranks on two cores are no peers in speed.
    job = accept("--probe burn --duration 2", "peer_gap = 1", ranks=3, fault=("flipped-bit", 2))
    assert blame(job) == (2, None, "device", "burn-in")


def test_a_baseline_catches_what_peers_cannot(run, tmp_path):
    run(DEVICES, ranks=2).file.rename(tmp_path / "old.h5")
    assert run(f"{DEVICES} --baseline old.h5", ranks=2).status == 0
    job = run(f"{DEVICES} --baseline old.h5", ranks=2, fault=("slow-device", "all"))
    suspects = job.result["acceptance"]["suspects"]
    assert (job.status, [suspect["check"] for suspect in suspects]) == (1, ["baseline", "baseline"])
    missing = run(f"{DEVICES} --baseline absent.h5")
    assert (missing.status, "absent.h5" in missing.messages[0]) == (2, True)


def test_a_required_check_that_cannot_run_is_not_a_pass(accept, hpinfer):
    job = accept("--model delay --placement local --duration 0.2", "require = 'ecc'\npeer_gap = 1", ranks=2)
    assert (job.status, job.result["acceptance"]["verdict"]) == (1, "INCOMPLETE")
    errors = ElementTree.fromstring(hpinfer("show result.h5 --junit").stdout).findall(".//testcase[error]")
    assert [case.get("name") for case in errors] == ["require.ecc", "ecc"]
