"""jobscripts/first-run.sbatch as it is shipped, under a real Slurm, on two nodes of two emulated GPUs."""

import os
import subprocess
import tarfile
import tempfile
from pathlib import Path

import h5py
import pytest
from cluster import Cluster
from jobs import FRUGAL

ROOT = Path(__file__).resolve().parents[2]
KINDS = ("probes", "images", "split-between-nodes", "split-in-node", "experts", "stages", "streams", "text")


def test_every_path_is_tried_and_the_archive_names_no_host_or_path(models, tmp_path):
    if obstacle := subprocess.check_output([ROOT / "tests/slurm/obstacle"], text=True):
        pytest.skip(obstacle.strip())
    folders = ",".join(str(models / name) for name in ("resnet", "bert", "llama", "mixtral"))
    with tempfile.TemporaryDirectory(prefix="slurm") as folder, Cluster(Path(folder)) as slurm:
        slurm.start()
        job = slurm.submit(
            *(ROOT / "jobscripts/first-run.sbatch", "-o", "out", "--models", folders),
            *("--precision", "fp16", "--duration", "0.2", "--batch", "2"),
            cwd=tmp_path,
            HPINFER=os.environ["EMULATED_HPINFER"],
            HPINFER_MPIEXEC=os.environ["MPIEXEC"],
            HPINFER_CACHE=models / "plans",
            EMULATED_GPUS=2,
            EMULATED_FABRIC=folder,
            **FRUGAL,
        )
        assert job.status == 0, job.log

    with tarfile.open(tmp_path / "out.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    packed = tmp_path / "first-run"
    outcomes = dict(line.split()[:2] for line in (packed / "table.txt").read_text().splitlines()[:-2])
    runs = {"images-auto", *(f"{kind}-{transport}" for kind in KINDS for transport in ("nccl", "mpi"))}
    assert set(outcomes) == {"check", *runs}
    for name, outcome in outcomes.items():
        # Runs of 0.2 s have too few requests for early stopping.
        assert outcome == "PASS" or (outcome == "WARN" and name.startswith(("images", "text", "streams")))
    assert {file.stem for file in packed.glob("*.h5")} == runs
    for name, nodes in (("split-between-nodes-nccl", [0, 1]), ("split-in-node-nccl", [0, 0, 1, 1])):
        with h5py.File(packed / f"{name}.h5") as result:
            assert result["ranks/node"][()].tolist() == nodes
            assert result["ranks/host"][0] == b"node0"
    for file in packed.iterdir():
        assert str(models.parent).encode() not in file.read_bytes() and b"GPU-e0" not in file.read_bytes()
