"""The job scripts' own logic, against stand-ins for Slurm and the program. tests/slurm runs the real ones."""

import shutil
import tarfile

import pytest
from commands import ROOT, run

SCRIPTS = ROOT / "jobscripts"
ADAPTER = SCRIPTS / "lib/srun-mpiexec"


@pytest.fixture
def job(stand_in, tmp_path, monkeypatch):
    """Runs a script as if on three nodes. `srun` is the body of its stand-in, which notes every call."""
    monkeypatch.chdir(tmp_path)
    stand_in("scontrol", "printf '%s\\n' a b c")
    stand_in("squeue", f"echo '{SCRIPTS}/any.sbatch'")

    def start(script, *arguments, srun="", **variables):
        stand_in("srun", f'echo "$*" >>calls\n{srun}')
        variables = {"HPINFER": "true", "HPINFER_LAUNCHER": "srun", "SLURM_GPUS_ON_NODE": 6} | variables
        done = run("bash", SCRIPTS / script, *arguments, SLURM_JOB_ID=7, SLURM_JOB_NODELIST="x", **variables)
        calls = tmp_path / "calls"
        return done, calls.read_text().splitlines() if calls.exists() else []

    return start


def layouts(calls):
    keys = ("--nodelist=", "--ntasks=", "--ntasks-per-node=")
    return [" ".join(word.split("=")[1] for word in call.split() if word.startswith(keys)) for call in calls]


def test_sweeps_fill_a_node_and_then_add_nodes(job):
    done, calls = job("weak-scaling.sbatch")
    assert done.returncode == 0
    assert layouts(calls) == ["a 1 1", "a 2 2", "a 4 4", "a 6 6", "a,b 12 6", "a,b,c 18 6"]


def test_a_split_that_outgrows_a_node_is_dealt_evenly(job):
    _, calls = job("strong-scaling.sbatch")
    assert layouts(calls) == ["a 1 1", "a 2 2", "a 4 4", "a,b 8 4"]


def test_a_strong_sweep_may_split_in_another_way(job):
    assert job("strong-scaling.sbatch", "--split=layers")[0].returncode == 2
    _, calls = job("strong-scaling.sbatch", "--split", "pipeline", "--sizes=2")
    assert calls[0].endswith(
        "strong-scaling.toml --pipeline-parallel 2 --resume -o strong-scaling-7/ranks-00002.h5"
    )


@pytest.mark.parametrize(
    ("gpus", "arguments", "ending"),
    [
        (4, [], "--expert-parallel 8"),
        (1, [], "--expert-parallel 2"),
        (6, [], "--expert-parallel 8"),
        (4, ["--expert-parallel=2", "--tensor-parallel=4"], "--expert-parallel=2 --tensor-parallel=4"),
    ],
)
def test_the_span_job_makes_every_expert_group_exceed_a_node(job, stand_in, gpus, arguments, ending):
    stand_in("scontrol", "printf '%s\\n' a b c d")
    _, calls = job("official-span.sbatch", *arguments, SLURM_GPUS_ON_NODE=gpus)
    assert calls[0].endswith(f"inputs/official-span.toml --resume -o official-span-7.h5 {ending}")


@pytest.mark.parametrize(("hosts", "message"), [("a", "two nodes or more"), ("a b c", "groups of 8")])
def test_a_span_job_that_cannot_be_official_starts_nothing(job, stand_in, hosts, message):
    stand_in("scontrol", f"printf '%s\\n' {hosts}")
    done, calls = job("official-span.sbatch", SLURM_GPUS_ON_NODE=4)
    assert (done.returncode, calls) == (2, [])
    assert message in done.stderr


def test_a_sweep_keeps_the_highest_status(job):
    srun = 'case "$*" in *--ntasks=1*) exit 1 ;; *--ntasks=2*) exit 3 ;; esac'
    done, calls = job("weak-scaling.sbatch", "--sizes=1,2,4", "--batch", "8", srun=srun)
    assert (done.returncode, len(calls)) == (3, 3)
    assert calls[2].endswith("-o weak-scaling-7/ranks-00004.h5 --batch 8")


def test_a_warning_between_two_sizes_ends_the_sweep(job):
    done, calls = job("weak-scaling.sbatch", srun="trap 'exit 0' USR1; kill -USR1 $PPID; while :; do :; done")
    assert (done.returncode, len(calls)) == (4, 1)
    assert "-o weak-scaling-7" in done.stderr


def test_the_first_run_carries_on_past_failures_and_cleans_its_logs(job, tmp_path):
    said = "hpinfer: rank 1 on b.example.org (GPU-8f6b1c2a-00): 10.1.2.3 fe80::1:2 /home/kim/x.h5 at 3 GB/s"
    srun = (
        f'case "$*" in *nccl*) echo "NCCL_IB_HCA set by environment to mlx5_9"; echo "{said}"; exit 3 ;; esac'
    )
    done, calls = job("first-run.sbatch", "-o", "out", srun=srun)
    assert done.returncode == 1 and len(calls) == 18
    with tarfile.open(tmp_path / "out.tar.gz") as archive:
        texts = {file.name: archive.extractfile(file).read().decode() for file in archive if file.isfile()}
    cleaned = "hpinfer: rank 1 on node1 (UUID): ADDRESS ADDRESS PATH at 3 GB/s"
    assert texts["first-run/text-nccl.log"] == cleaned + "\n"
    table = texts["first-run/table.txt"]
    assert table.count(f"status 3: {cleaned}") == 8 and table.count(" PASS ") == 10
    assert job("first-run.sbatch", "-o", "out")[0].returncode == 2


def test_a_launcher_that_starts_singletons_is_passed_over(job):
    srun = 'echo hpinfer 1.0; [[ "$*" == *pmi2* ]] || echo hpinfer 1.0'
    done, calls = job("official.sbatch", "demo.toml", srun=srun, HPINFER_LAUNCHER="")
    assert done.returncode == 0
    assert "--mpi=pmi2" in calls[-1]
    assert calls[-1].endswith(f"run {ROOT}/inputs/demo.toml --resume -o demo-7.h5")


def test_an_mpi_with_only_srun_tries_crays_plug_in_last(job):
    done, calls = job("official.sbatch", srun="exit 1", HPINFER_LAUNCHER="", HPINFER_MPIEXEC=ADAPTER)
    assert (done.returncode, len(calls)) == (3, 4)
    assert "--mpi=cray_shasta" in calls[-1] and "--- mpirun" not in done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-n 2 true", "run this on a compute node"),
        ("true", "takes -n RANKS"),
        ("-n 0 true", "takes -n RANKS"),
        ("-n 1 true : -n 1", "takes -n RANKS"),
    ],
)
def test_srun_in_the_place_of_mpiexec_queues_no_job_and_refuses_bad_input(stand_in, arguments, message):
    stand_in("srun", "echo started")
    done = run(ADAPTER, *arguments.split())
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr


def test_a_node_without_a_working_launcher_is_reported(job, tmp_path):
    broken = {"srun": "echo no plug-in; exit 1", "HPINFER_LAUNCHER": "", "HPINFER_MPIEXEC": "false"}
    done, _ = job("node-health.sbatch", "demo.toml", **broken)
    assert done.returncode == 3
    assert "--- srun --mpi=pmix\nno plug-in" in done.stderr
    assert (tmp_path / "demo-7/a.status").read_text() == "a 3\n"


@pytest.mark.parametrize(
    ("arguments", "variables", "message"),
    [
        (["nothing.toml"], {}, "no deck nothing.toml"),
        (["-o"], {}, "needs a name"),
        (["--sizes", "1,x"], {}, "not '1,x'"),
        (["--sizes"], {}, "not ''"),
        (["--sizes", "19"], {}, "room for 18"),
        ([], {"HPINFER": "/nowhere"}, "no program /nowhere"),
        ([], {"HPINFER_LAUNCHER": "aprun"}, "srun or mpirun"),
        ([], {"HPINFER_LAUNCHER": "mpirun", "HPINFER_MPIEXEC": ADAPTER}, "has no mpirun"),
    ],
)
def test_bad_input_starts_nothing(job, arguments, variables, message):
    done, calls = job("weak-scaling.sbatch", *arguments, **variables)
    assert (done.returncode, calls) == (2, [])
    assert message in done.stderr


def test_the_health_array_leaves_out_nodes_that_take_no_jobs(stand_in):
    stand_in("sinfo", "printf '%s\\n' 'a idle' 'b drained' 'c allocated' 'd idle*'")
    stand_in("sbatch", 'echo "$*" >&2; echo "7;cluster"')
    stand_in("scontrol", 'echo "$*"')
    done = run(SCRIPTS / "node-health.sh", "gpu", "-A", "mine", "--", "demo.toml", HPINFER="true")
    assert done.stdout == "update JobId=7_0 ReqNodeList=a\nupdate JobId=7_1 ReqNodeList=c\nrelease 7\n7\n"
    assert "--array=0-1 --partition=gpu -A mine" in done.stderr
    assert "left out b" in done.stderr


@pytest.fixture
def health_jobs(stand_in, tmp_path, monkeypatch):
    """Submits to `nodes` nodes of a Slurm with that `config`, and gives the calls of each of its commands."""
    monkeypatch.chdir(tmp_path)

    def submit(nodes, config, most_jobs=99):
        stand_in("sinfo", f"seq -f 'n%g idle' {nodes}")
        stand_in("sbatch", f'echo "$*" >>sbatch; id=$(wc -l <sbatch); ((id <= {most_jobs})) && echo "$id"')
        stand_in("scontrol", f'if [[ $1 == show ]]; then echo "{config}"; else echo "$*" >>scontrol; fi')
        stand_in("scancel", 'echo "$*" >>scancel')
        done = run(SCRIPTS / "node-health.sh", "gpu", HPINFER="true")
        return done, {file.name: file.read_text().splitlines() for file in tmp_path.glob("s*")}

    return submit


@pytest.mark.parametrize(
    ("nodes", "config", "sizes"),
    [
        (1003, "MaxArraySize            = 1001", [1001, 2]),
        (4, "MaxArraySize = 4", [4]),
        (5, "MaxArraySize = 9\nSchedulerParameters = bf_continue,max_array_tasks=2", [2, 2, 1]),
    ],
)
def test_more_nodes_than_an_array_holds_get_several_arrays(health_jobs, nodes, config, sizes):
    done, calls = health_jobs(nodes, config)
    jobs = range(1, len(sizes) + 1)
    assert done.stdout.split() == [str(job) for job in jobs]
    assert [call.split()[2] for call in calls["sbatch"]] == [f"--array=0-{size - 1}" for size in sizes]
    assert all(call.endswith("-o node-health-1") for call in calls["sbatch"][1:])
    tasks = [f"{job}_{task}" for job, size in zip(jobs, sizes, strict=True) for task in range(size)]
    pins = [f"update JobId={task} ReqNodeList=n{node}" for node, task in enumerate(tasks, start=1)]
    assert calls["scontrol"] == pins + [f"release {job}" for job in jobs]


def test_without_arrays_each_node_gets_a_job(health_jobs):
    _, calls = health_jobs(2, "MaxArraySize = 0")
    assert [call.split()[2] for call in calls["sbatch"]] == ["--nodelist=n1", "--nodelist=n2"]
    assert calls["scontrol"] == ["release 1", "release 2"]


def test_a_refused_array_takes_the_held_ones_with_it(health_jobs):
    done, calls = health_jobs(5, "MaxArraySize = 2", most_jobs=2)
    assert (done.returncode, done.stdout, calls["scancel"]) == (1, "", ["1 2"])
    assert not any(call.startswith("release") for call in calls["scontrol"])


def test_a_bundle_is_refused_for_a_glibc_that_lacks_its_symbols(tmp_path):
    shutil.copy("/bin/bash", tmp_path)
    (tmp_path / "notes").write_text("GLIBC_2.99")
    script = 'source "$0/common.sh"; source "$0/glibc.sh"; refuse_newer_glibc "$2" "$(glibc_needs "$1")"'
    command = ("bash", "-c", script, ROOT / "scripts/lib", tmp_path)
    # The newest symbol, as the loader lists it.
    listed = run("ldd", "-v", "/bin/bash").stdout.split("/bin/bash:")[1].split(":")[0].split()
    minor = max(int(word.strip("()").split(".")[1]) for word in listed if word.startswith("(GLIBC_2."))
    assert run(*command, f"2.{minor}").returncode == 0
    refused = run(*command, f"2.{minor - 1}")
    assert refused.returncode == 2
    assert f"\n2.{minor} bash\n" in refused.stderr
