"""Result files from the real executable, synthetic ones made from them, and the command."""

import functools
import json
import os
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import chromium
import deliveries
import h5py
import pytest
import synthetic
import synthetic_curves

from hpinfer_report.cli import main

ON_THE_CPU = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}


@pytest.fixture(scope="session")
def measure(tmp_path_factory):
    def run(options, ranks):
        file = tmp_path_factory.mktemp("real") / f"ranks-{ranks}.h5"
        command = [os.environ["HPINFER"], "run", "-o", file, *shlex.split(options)]
        launcher = [os.environ["MPIEXEC"], "-n", str(ranks)] if ranks > 1 else []
        done = subprocess.run(
            [*launcher, *command], env=ON_THE_CPU, capture_output=True, text=True, timeout=300
        )
        # On a busy host, acceptance may find one rank slow.
        assert done.returncode in (0, 1) and file.exists(), done.stderr
        return file

    return run


@pytest.fixture(scope="session")
def seed(measure):
    return measure(shlex.quote(str(Path(__file__).with_name("seed.toml"))), 2)


@pytest.fixture(scope="session")
def partial(tmp_path_factory):
    """A job that was killed in the second of its two tests."""
    file = tmp_path_factory.mktemp("real") / "partial.h5"
    command = [os.environ["HPINFER"], "run", "--model=delay", "--batch=4", "--duration=0.3,300", "-o", file]
    with subprocess.Popen(command, env=ON_THE_CPU, stderr=subprocess.PIPE, text=True) as job:
        assert any("[2/2]" in line for line in job.stderr)
        job.kill()
    return file


@pytest.fixture(scope="session")
def shown():
    """What the executable itself reads from a file."""
    return lambda file: json.loads(subprocess.check_output([os.environ["HPINFER"], "show", file, "--json"]))


@pytest.fixture(scope="session")
def made_up(seed, tmp_path_factory):
    files = {}

    def make(name="synthetic", system=None, **differences):
        system = system or synthetic.System(name, **differences)
        if repr(system) not in files:
            files[repr(system)] = synthetic.write(
                seed, tmp_path_factory.mktemp("synthetic") / "result.h5", system
            )
        return files[repr(system)]

    return make


@pytest.fixture(scope="session")
def curve(seed, tmp_path_factory):
    files = {}

    def make(*points, **differences):
        if (key := repr((points, differences))) not in files:
            file = tmp_path_factory.mktemp("curve") / "curve.h5"
            files[key] = synthetic_curves.write(seed, file, points, **differences)
        return files[key]

    return make


@pytest.fixture(scope="session")
def tab(tmp_path_factory):
    if not chromium.PROGRAM:
        pytest.skip("needs chromium or chromium-headless-shell")
    with chromium.started(tmp_path_factory.mktemp("profile")) as started:
        yield started


@pytest.fixture(scope="session")
def delivered(seed, tmp_path_factory):
    @functools.cache
    def make(delivery):
        return deliveries.write(
            seed, tmp_path_factory.mktemp("delivery") / f"day-{delivery.day}.h5", delivery
        )

    return make


@pytest.fixture
def edited(tmp_path):
    def edit(file, change, name="edited.h5"):
        copy = Path(shutil.copyfile(file, tmp_path / name))
        with h5py.File(copy, "r+") as job:
            change(job)
        return copy

    return edit


@dataclass
class Answer:
    status: int
    out: str
    messages: list[str]


@pytest.fixture
def report(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        status = main(list(map(str, arguments)))
        out, err = capsys.readouterr()
        return Answer(status, out, err.splitlines())

    return call
