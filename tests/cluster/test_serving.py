"""Every path between GPUs gives right answers, by the output check and the checksums."""

from itertools import product

import pytest

LOOSE = "--latency-bound 60000"
SHORT_ANSWERS = "--model llama --input-tokens 6 --output-tokens 2 --batch 4"
SCENARIOS = ["offline", "server", "single-stream", "multi-stream"]


@pytest.fixture
def everything(tmp_path):
    """A deck of every scenario over NCCL, and then over MPI. Its runs are too short for early stopping."""
    tests = [f'[[test]]\ntransport = "{own}"\nscenario = {SCENARIOS}\n' for own in ("nccl", "mpi")]
    (tmp_path / "deck.toml").write_text(
        "[defaults]\nduration = 0.2\nload = 0.3\nmin_requests = 4\n" + "".join(tests)
    )
    return tmp_path / "deck.toml"


def assert_right(job, routes, scenarios=SCENARIOS):
    tests = job.result["tests"]
    assert [(test["transport_route"], test["scenario"]) for test in tests] == list(product(routes, scenarios))
    for test in tests:
        matters_of_time = ("early stopping", "backlog") if test["scenario"] != "offline" else ()
        assert all(any(word in why for word in matters_of_time) for why in test["reasons"]), job.stdout
        assert test["bytes_moved"] > 0 and test["residual"] < test["residual_limit"]
    assert job.result["simulation"] == "emulated GPUs" and "SIMULATED" in job.stdout


def test_check_passes_on_two_nodes(cluster):
    job = cluster("check --precision fp16 --kv-cache fp8", (2, 1), EMULATED_CUDA_AWARE_MPI="1")
    assert job.status == 0, job.stdout + job.stderr
    rows = [" ".join(line.split()) for line in job.stdout.splitlines()]
    assert sum(row.startswith("PASS fp16") for row in rows) > 30
    assert any(row.startswith("PASS fp16 paged attention, head size 128, fp8 cache") for row in rows)
    assert any(row.startswith("PASS transport nccl nccl: ") for row in rows)
    assert any(row.startswith("PASS transport mpi mpi-device: ") for row in rows)


def test_text_in_every_scenario_over_both_transports_within_a_node(cluster, everything):
    job = cluster(f"run {everything} --model bert --batch 8 {LOOSE}", (1, 2))
    assert_right(job, ["nccl", "mpi-host"])
    assert len({rank["device_uuid"] for rank in job.result["rank_info"]}) == 2


def test_images_in_every_scenario_over_nccl_and_device_buffers(cluster, everything):
    job = cluster(f"run {everything} --model resnet --batch 2 {LOOSE}", (3, 1), EMULATED_CUDA_AWARE_MPI="1")
    assert_right(job, ["nccl", "mpi-device"])


def test_eight_bits_cross_nccl(cluster):
    job = cluster("run --model bert --batch 2 --precision fp8 --duration 0.2 --transport nccl", (2, 1))
    assert_right(job, ["nccl"], ["offline"])


def test_bert_with_attention_in_fp8_by_the_tuners_choice_and_by_the_unproven_kernel(cluster, tmp_path):
    command = "run --model bert-wide-head --precision fp8 --attention-precision fp8 --batch 2 --duration 0.1"
    variables = {"HPINFER_ENABLE": "fp8-flash", "HPINFER_CACHE": str(tmp_path / "plans")}
    job = cluster(command, (1, 1), **variables)
    assert job.status == 0, job.stdout + job.stderr
    assert not any("attention" in key and key.endswith("dropped") for key in job.plans)
    own = {key: "own fp8 warpgroup flash, strips 1" for key in job.plans if key.startswith("attention fp8")}
    (cached,) = (tmp_path / "plans").rglob("*.json")
    text = cached.read_text()
    for key, plan in own.items():
        text = text.replace(f'"{key}": "{job.plans[key]}"', f'"{key}": "{plan}"')
    cached.write_text(text)
    job = cluster(command, (1, 1), **variables)
    assert job.status == 0, job.stdout + job.stderr
    assert own and own.items() <= job.plans.items()


def test_a_split_model_with_its_cache_in_fp8(cluster):
    job = cluster(f"run {SHORT_ANSWERS} --kv-cache fp8 --tensor-parallel 2 --duration 0.1", (1, 2))
    assert job.status == 0, job.stdout + job.stderr
    assert (job.test["precision"], job.test["residual"] > 0.01) == ("fp16", True)


def test_two_replicas_of_a_split_model_in_every_scenario_over_both_transports(cluster, everything):
    bounds = "--ttft-bound 60000 --tpot-bound 60000"
    job = cluster(f"run {everything} {SHORT_ANSWERS} --tensor-parallel 2 {bounds}", (2, 2))
    assert_right(job, ["nccl", "mpi-host"])
    assert {test["tokens"]["replicas"] for test in job.result["tests"]} == {2}


def test_users_of_a_whole_and_of_a_split_model(cluster):
    users = "--scenario users --concurrency 4 --duration 0.5 --min-requests 8 --transport nccl"
    for model, gpus in [("--model bert --batch 2", (2, 1)), (f"{SHORT_ANSWERS} --tensor-parallel 2", (2, 2))]:
        test = cluster(f"run {model} {users}", gpus).test
        assert all("never became steady" in why for why in test["reasons"])
        assert test["requests"] >= 8 and test["residual"] < test["residual_limit"]
        assert test["serving_devices"] == gpus[0] * gpus[1]


def test_the_probes_of_one_gpu(cluster):
    job = cluster("run --probe gemm,memory,host-device,burn --duration 0.2", (1, 1))
    assert job.status == 0, job.stdout + job.stderr
    figures = {row["figure"] for probe in job.result["probes"] for row in probe["rows"] if row["checked"]}
    assert {"gemm-fp16", "gemm-fp64", "memory-copy", "host-to-device-all-at-once", "burn-fp16"} <= figures


def test_the_probes_between_gpus_on_an_odd_number(cluster):
    job = cluster("run --probe links,collectives --transport nccl,mpi --duration 0.2", (3, 1))
    assert job.status == 0, job.stdout + job.stderr
    probes = job.result["probes"]
    assert sorted(probe["transport_route"] for probe in probes) == ["mpi-host"] * 2 + ["nccl"] * 2
    assert all(row["checked"] > 0 == row["wrong"] for probe in probes for row in probe["rows"])


@pytest.mark.parametrize(("slow", "fast"), [("nccl", "mpi-host"), ("mpi", "nccl")])
def test_auto_takes_the_faster_route_and_reports_both(cluster, slow, fast):
    options = "--model delay --service-time 0 --payload 20000 --scenario offline,server --load 0.3"
    options += " --min-requests 4"
    job = cluster(f"run {options} {LOOSE} --duration 0.4", (2, 1), fault=(f"slow-{slow}", "all"))
    for test in job.result["tests"]:
        assert (test["transport_route"], test["settings"]["transport"]) == (fast, fast.split("-")[0])
        assert [trial["route"] for trial in test["route_trials"]] == ["mpi-host", "nccl"]
    assert all(trial["p99_ms"] > 0 for trial in job.result["tests"][1]["route_trials"])
    table = job.stdout[job.stdout.index("Transport auto") :]
    assert "mpi-host" in table and "nccl" in table and table.count("chosen") == 2


def test_auto_times_a_split_models_sums_over_both_routes(cluster):
    job = cluster(
        f"run {SHORT_ANSWERS} --tensor-parallel 2 --duration 0.2", (2, 1), fault=("slow-nccl", "all")
    )
    assert_right(job, ["mpi-host"], ["offline"])
    assert any("over nccl" in note and "over mpi-host" in note for note in job.test["notes"])


def test_only_plans_beside_nccl_leave_it_multiprocessors(cluster):
    for transport, leaves in (("nccl", True), ("mpi", False)):
        job = cluster(
            f"run --model bert --batch 8 --duration 0.1 --transport {transport}", (2, 1), HPINFER_CACHE=""
        )
        shapes = list(job.plans)
        assert shapes and all(("multiprocessors" in shape) == leaves for shape in shapes)
