"""Against servers of other makers, on loopback: llama.cpp's and KServe's. And the example server, through the
iBench job script, which is the only one here that speaks TensorFlow Serving's protocol."""

import importlib
import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from downloads import cannot_download
from gguf_llama import write_gguf
from mock_server import token, usage
from server_process import serving
from small_models import small_bert, small_llama, small_resnet

HERE = Path(__file__).parent
SERVERS = Path(os.environ["TEST_SERVERS"])
BRIEF = "--duration 0.3 --concurrency 2"


@pytest.fixture(scope="module", autouse=True)
def installed_servers():
    if not (SERVERS / "kserve").is_dir():
        cannot_download("the servers are missing; scripts/setup --tests installs them")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("models")


@pytest.fixture(scope="module")
def llama_cpp(folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(SERVERS / "kserve")
        write_gguf(importlib.import_module("gguf"), small_llama(folder / "llama"), folder / "llama.gguf")
    options = "--host 127.0.0.1 --parallel 2 --ctx-size 512 --threads 1 --metrics --offline".split()
    with serving(
        [SERVERS / "llama.cpp/bin/llama-server", "-m", folder / "llama.gguf", *options],
        "--port",
        "/health",
        folder,
    ) as server:
        yield server


@pytest.fixture(scope="module")
def kserve(folder):
    small_resnet(folder / "resnet")
    small_bert(folder / "bert")
    command = [sys.executable, HERE / "kserve_models.py", folder / "resnet", folder / "bert"]
    with serving(
        command, "--http_port", "/v2/models/bert/ready", folder / "bert", PYTHONPATH=str(SERVERS / "kserve")
    ) as server:
        yield server[0]


def test_llama_cpp_made_the_tokens_that_are_reported(run, llama_cpp, tmp_path):
    url, page = llama_cpp

    def made():
        return int(re.search(r"^llamacpp:tokens_predicted_total (\d+)", page("/metrics"), re.MULTILINE)[1])

    (tmp_path / "text.jsonl").write_text('"one two"\n{"text": "three", "max_tokens": 3}\n[5, 6, 7]\n')
    before = made()
    test = run(
        f"--endpoint {url} --protocol openai --inputs text.jsonl --mode accuracy --output-tokens 6"
    ).test
    assert (test["verdict"], test["requests"]) == ("VALID", 3)
    assert test["tokens"]["output_tokens"] == made() - before > 3


def test_llama_cpp_answers_as_the_host_does(run, llama_cpp, folder):
    options = f"--endpoint {llama_cpp[0]} --protocol openai --input-tokens 20 --output-tokens 7 {BRIEF}"
    job = run(f"{options} --model {folder}/llama")
    test = job.test
    assert (job.status, test["endpoint"]["checked"], test["endpoint"]["software"]) == (0, True, "llamacpp"), (
        job.stdout
    )
    assert test["residual"] < 0.02
    assert (test["tokens"]["input_tokens"], test["tokens"]["output_tokens"]) == (
        20 * test["requests"],
        7 * test["requests"],
    )
    assert 0 < test["endpoint"]["server_ms"] < test["stages_ms"]["request_response"]
    assert 0 < test["ttft_ms"]["mean"] < test["latency_ms"]["mean"]
    assert test["endpoint"]["cached_tokens"] == 0

    small_llama(folder / "other-llama", seed=2)
    job = run(f"{options} --model {folder}/other-llama")
    assert job.status == 1 and "failed the output check" in job.test["reasons"][0]


def test_llama_cpp_chats_at_the_asked_lengths(run, llama_cpp, folder):
    options = f"--endpoint {llama_cpp[0]} --protocol openai-chat --model {folder}/llama"
    test = run(f"{options} --input-tokens 200 --output-tokens 7 {BRIEF}").test
    assert (test["verdict"], test["endpoint"]["checked"]) == ("VALID", True), test["reasons"]
    assert test["tokens"]["mean_input_tokens"] == pytest.approx(200, abs=4)
    assert test["tokens"]["mean_output_tokens"] == 7


def test_a_server_without_usable_logprobs_is_not_checked(run, mock_server, tmp_path):
    small_llama(tmp_path / "llama")
    for logprobs, cause in [(None, "no logprobs"), ({"token_logprobs": [-0.5]}, "logit_bias is ignored")]:
        pieces = [token(logprobs=logprobs, finish_reason="length"), usage(1)]
        server = mock_server(lambda exchange, pieces=pieces: exchange.stream(pieces))
        test = run(
            f"--endpoint {server.url} --protocol openai --model ./llama --output-tokens 1 {BRIEF}"
        ).test
        assert (test["verdict"], test["endpoint"]["checked"], test["tflop_per_s"]) == ("VALID", False, None)
        assert any("NOT CHECKED" in note and cause in note for note in test["notes"])


def test_llama_cpp_refuses_a_prompt_past_its_context(run, llama_cpp):
    job = run(
        f"--endpoint {llama_cpp[0]} --protocol openai --input-tokens 600 --duration 0.05 --concurrency 1"
    )
    (error,) = job.test["endpoint"]["errors"]
    assert (job.status, error["kind"]) == (1, "http-400") and "context" in error["example"]


def test_kserve_answers_as_the_host_does(run, kserve, folder):
    options = f"--endpoint {kserve} --protocol kserve --precision fp32 --encoding json,binary {BRIEF}"
    images = run(f"{options} --model {folder}/resnet --served-model resnet,softmax,mirrored").result["tests"]
    assert [test["verdict"] for test in images] == ["VALID"] * 4 + ["INVALID"] * 2
    assert images[0]["settings"]["tensors"] == "pixel_values:FP32:-1x3x224x224"
    assert "failed the output check" in images[-1]["reasons"][0]
    texts = run(f"{options} --model {folder}/bert --batch 3").result["tests"]
    for test in images[:4] + texts:
        assert (test["verdict"], test["endpoint"]["checked"]) == ("VALID", True), test["reasons"]
        assert test["residual"] < 0.001 and test["tflop_per_s"] > 0


def test_the_ibench_script_sets_the_ways_of_serving_side_by_side(tmp_path):
    small_resnet(tmp_path / "my resnet")
    variables = {
        "CUDA_VISIBLE_DEVICES": "",
        "HPINFER_PYTHON": sys.executable,
        "HPINFER_MPIEXEC": os.environ["MPIEXEC"],
    }
    options = ["-o", "a.h5", "--model", "./my resnet", "--duration=0.2", "--batch=2", "--concurrency=2"]
    done = subprocess.run(
        [HERE.parents[1] / "jobscripts/ibench.sh", *options],
        cwd=tmp_path,
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=600,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert len(re.findall(r"Served by +local +mpi-host +HTTP binary +HTTP JSON", done.stdout)) == 2
    tests = json.loads(subprocess.check_output([os.environ["HPINFER"], "show", tmp_path / "a.h5", "--json"]))[
        "tests"
    ]
    assert all(test["residual"] < 0.001 for test in tests)
    for test in tests[2:4] + tests[6:]:
        assert [server["probes"] > 0 for server in test["endpoint"]["servers"]] == [True, True]
        assert 0 < test["endpoint"]["server_ms"] < test["stages_ms"]["request_response"]
    for url in tests[2]["settings"]["endpoint"].split(","):
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2])))
