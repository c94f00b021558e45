"""Runs hpinfer's CUDA and NCCL code on emulated GPUs, on made-up nodes."""

import os
import shlex
import subprocess

import pytest
from jobs import FRUGAL, Job
from made_up_nodes import made_up_nodes  # noqa: F401 (a fixture)
from small_models import small_bert, small_llama, small_mixtral, small_resnet


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """The folder that holds a small model of each family. Jobs also keep their tuning there."""
    folder = tmp_path_factory.mktemp("models")
    # Channels that are no multiple of 8 would bring in the direct kernel, which takes long to emulate.
    small_resnet(folder / "resnet", hidden_sizes=[32, 32])
    small_bert(folder / "bert", num_hidden_layers=1, max_position_embeddings=16)
    one_head = {"num_attention_heads": 1, "num_hidden_layers": 1, "max_position_embeddings": 16}
    small_bert(folder / "bert-wide-head", **one_head)
    small_llama(folder / "llama")
    small_mixtral(folder / "mixtral")
    return folder


@pytest.fixture
def cluster(models, made_up_nodes, tmp_path):  # noqa: F811
    """`shape` is the nodes and the GPUs of each. `fault` is a name of planted_gpu_faults.cpp and a rank."""

    def start(arguments, shape, fault=("", ""), **variables):
        nodes, gpus = shape
        environment = os.environ | FRUGAL | made_up_nodes.variables(node_ranks=gpus, gpus="")
        # With a meter, every job would first rest to measure idle power.
        if fault[0] != "launch-failure":
            del environment["LD_LIBRARY_PATH"]
        environment |= {"EMULATED_GPUS": str(gpus), "HPINFER_CACHE": str(models / "plans")}
        environment |= {"PLANTED_FAULT": fault[0], "PLANTED_RANK": str(fault[1])} | variables
        words = [*shlex.split(arguments), "--backend", "cuda"]
        file = tmp_path / "result.h5"
        if words[0] == "run":
            words += ["-o", file, "--overwrite"]
        command = [os.environ["MPIEXEC"], "-n", str(nodes * gpus), os.environ["EMULATED_HPINFER"], *words]
        done = subprocess.run(
            command, cwd=models, env=environment, capture_output=True, text=True, timeout=300
        )
        return Job(done.returncode, done.stdout, done.stderr, file)

    return start
