"""What a finished command left behind."""

import json
import os
import subprocess
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import h5py

# Without these, most of a short job's time goes to OpenMP's barriers and to mapping fresh memory.
FRUGAL = {
    "OMP_NUM_THREADS": "1",
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": "2000000000",
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
}


@dataclass
class Job:
    status: int
    stdout: str
    stderr: str
    file: Path

    @cached_property
    def result(self):
        assert self.file.exists(), self.stderr
        return json.loads(subprocess.check_output([os.environ["HPINFER"], "show", self.file, "--json"]))

    @property
    def test(self):
        (only,) = self.result["tests"]
        return only

    @property
    def plans(self):
        with h5py.File(self.file) as job:
            return dict(zip(job["tuning/name"].asstr(), job["tuning/value"].asstr(), strict=True))

    @property
    def messages(self):
        # Open MPI 5 ends its own notices with a NUL.
        return [line for line in self.stderr.replace("\0", "").splitlines() if line.startswith("hpinfer:")]


def wait_for_words(job, words):
    """On the standard error of a job that is running."""
    assert any(words in line for line in job.stderr), f"it ended without saying '{words}'"


def finished(job, file):
    stdout, stderr = job.communicate(timeout=300)
    return Job(job.returncode, stdout, stderr, file)
