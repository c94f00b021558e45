"""Runs the real executable, as a user would."""

import os
import shlex
import subprocess

import pytest
from jobs import FRUGAL, Job
from made_up_nodes import made_up_nodes  # noqa: F401 (a fixture)
from mock_server import mock_server  # noqa: F401 (a fixture)
from shaped_link import shaped_link, shaped_network  # noqa: F401 (a fixture)


@pytest.fixture
def hpinfer(tmp_path):
    """`fault` is a name and a rank for planted.hpp; `last_rank_under` is a command for one rank;
    `across` is a ShapedNetwork with a rank on each host; `variables` are added to the environment."""

    def start(arguments, ranks=1, fault=None, last_rank_under=(), across=None, variables=None):
        # The tests are about the harness, and must mean the same on a machine with GPUs.
        environment = {**os.environ, "CUDA_VISIBLE_DEVICES": "", **(variables or {})}
        if fault:
            environment |= {"PLANTED_FAULT": fault[0], "PLANTED_RANK": str(fault[1])}
        plants = any(name.startswith("PLANTED_") for name in environment)
        command = [os.environ["FAULTY_HPINFER" if plants else "HPINFER"], *shlex.split(arguments)]
        mpiexec = [os.environ["MPIEXEC"], "-n"]
        if across:
            command = across.launch(command)
        elif last_rank_under:
            command = [*mpiexec, str(ranks - 1), *command, ":", "-n", "1", *last_rank_under, *command]
        elif ranks > 1:
            command = [*mpiexec, str(ranks), *command]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300, check=False
        )
        return Job(done.returncode, done.stdout, done.stderr, tmp_path / "result.h5")

    return start


@pytest.fixture
def started(tmp_path):
    """Starts `hpinfer run` as one rank, or in a `launcher`'s words, and leaves it running."""
    jobs = []

    def start(options, launcher=(), **streams):
        command = [*launcher, os.environ["HPINFER"], "run", *shlex.split(options)]
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams}
        environment = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
        jobs.append(subprocess.Popen(command, cwd=tmp_path, env=environment, text=True, **streams))
        return jobs[-1]

    yield start
    for job in jobs:
        job.kill()
        job.communicate()


@pytest.fixture
def run(hpinfer):
    return lambda options, **how: hpinfer(f"run -o result.h5 --overwrite {options}", **how)


@pytest.fixture
def run_frugally(run):
    return lambda options, **how: run(options, variables=FRUGAL, **how)
