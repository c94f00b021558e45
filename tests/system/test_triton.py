"""The KServe client against NVIDIA's Triton, on loopback and without a GPU. Triton's own statistics, and what
its models were handed, are the witnesses."""

import json
import os
import platform
import shutil
import sys
import warnings
from collections import Counter
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import numpy as np
import pytest
import torch
from downloads import cannot_download
from server_process import serving
from small_models import small_resnet

PACKAGES = Path(os.environ["TEST_SERVERS"]).resolve() / "triton"
SERVER = PACKAGES / "pytriton/tritonserver"
BRIEF = "--duration 0.2 --concurrency 2"
LARGEST_BATCH = 4
MODELS = {
    "tokens": [("attention_mask", "INT32", [-1]), ("input_ids", "INT64", [-1])],
    "text": [("text", "STRING", [1])],
    "noise": [(kind.lower(), kind, [2, 3]) for kind in ("BOOL", "UINT8", "INT16", "FP32", "FP64")],
    "flaky": [("input_ids", "INT64", [-1])],
    "resnet": [("pixel_values", "FP32", [3, 224, 224])],
}

GLIBC = tuple(map(int, platform.libc_ver()[1].split(".")[:2])) if platform.libc_ver()[0] == "glibc" else ()
pytestmark = pytest.mark.skipif(
    platform.machine() not in ("x86_64", "aarch64") or GLIBC < (2, 35),
    reason="Triton's wheel needs x86-64 or aarch64, and glibc 2.35",
)


def write_model(folder, inputs):
    (folder / "1").mkdir(parents=True)
    shutil.copy(Path(__file__).with_name("triton_model.py"), folder / "1/model.py")
    lines = [f'input {{ name: "{name}" data_type: TYPE_{kind} dims: {dims} }}' for name, kind, dims in inputs]
    lines += [
        'output { name: "logits" data_type: TYPE_FP32 dims: [-1] }',
        f'backend: "python" max_batch_size: {LARGEST_BATCH} instance_group {{ kind: KIND_CPU }}',
    ]
    (folder / "config.pbtxt").write_text("\n".join(lines))


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return tmp_path_factory.mktemp("triton") / "models"


@pytest.fixture(scope="module")
def server(models):
    if not SERVER.is_dir():
        cannot_download("Triton is missing; scripts/setup --tests installs it")
    for name, inputs in MODELS.items():
        write_model(models / name, inputs)
    # Traced, so that Triton need not import transformers.
    resnet = small_resnet(models / "resnet/weights")
    with warnings.catch_warnings(action="ignore"):
        torch.jit.trace(resnet, torch.zeros(2, 3, 224, 224), strict=False).save(models / "resnet/traced.pt")
    # The backend's Python ignores PYTHONPATH. It looks in the working folder first, and must find NumPy 1.
    command = ["env", "--chdir", PACKAGES, SERVER / "bin/tritonserver", "--http-address=127.0.0.1"]
    command += [f"--allow-{service}=false" for service in ("grpc", "metrics", "sagemaker", "vertex-ai")]
    command += ["--model-repository", models, "--backend-directory", SERVER / "backends"]
    # Otherwise each model is loaded twice.
    command += ["--disable-auto-complete-config"]
    variables = {
        "CUDA_VISIBLE_DEVICES": "",
        "PATH": f"{sys.prefix}/bin:{os.environ['PATH']}",
        "LD_LIBRARY_PATH": f"{sys.prefix}/lib",
    }
    # A Triton that is killed leaves its shared memory behind.
    with serving(command, "--http-port", "/v2/health/ready", models.parent, 30, **variables) as started:
        yield started


@dataclass
class Served:
    """What Triton saw during one job."""

    answered: int
    failed: int
    samples: int
    batches: dict
    received: list


@pytest.fixture
def load(run, server, models):
    """Runs a job against one model, and gives the job and what Triton saw of it."""
    url, page = server

    def statistics(model):
        (row,) = json.loads(page(f"/v2/models/{model}/stats"))["model_stats"]
        counts = Counter({key: row["inference_stats"][key]["count"] for key in ("success", "fail")})
        counts["samples"] = row["inference_count"]
        sizes = Counter({size["batch_size"]: size["compute_infer"]["count"] for size in row["batch_stats"]})
        return counts, sizes

    def start(model, options, **how):
        log = models / model / "received.jsonl"
        log.write_text("")
        before = statistics(model)
        job = run(f"--endpoint {url} --protocol kserve --served-model {model} {options}", **how)
        counts, sizes = (now - then for now, then in zip(statistics(model), before, strict=True))
        received = [json.loads(line) for line in log.read_text().splitlines()]
        return job, Served(counts["success"], counts["fail"], counts["samples"], dict(sizes), received)

    return start


def write_lines(file, rows):
    file.write_text("".join(json.dumps(row) + "\n" for row in rows))


def test_the_inputs_are_discovered_and_both_encodings_carry_the_same_values(load):
    job, binary = load("noise", f"--batch {LARGEST_BATCH} {BRIEF}")
    test = job.test
    assert (job.status, test["verdict"], test["settings"]["encoding"]) == (0, "VALID", "binary"), job.stdout
    assert test["settings"]["tensors"] == (
        "bool:BOOL:-1x2x3,uint8:UINT8:-1x2x3,int16:INT16:-1x2x3,fp32:FP32:-1x2x3,fp64:FP64:-1x2x3"
    )
    assert test["endpoint"]["software"].startswith("triton 2.") and test["endpoint"]["doubts"] == []
    assert binary.batches == {LARGEST_BATCH: binary.answered}
    # Triton has also seen the warm-up.
    assert binary.samples > test["samples"] > 0

    job, text = load("noise", f"--batch {LARGEST_BATCH} --encoding json {BRIEF}")
    assert (job.status, job.test["settings"]["encoding"]) == (0, "json"), job.stdout
    sent = text.received[0]
    twin = next(request for request in binary.received if request["uint8"] == sent["uint8"])
    for name, values in twin.items():
        # Triton's JSON parser may miss the last bits of an FP64.
        np.testing.assert_allclose(sent[name], values, rtol=1e-14, err_msg=name)


def test_triton_names_its_models_and_their_versions(run, server):
    job = run(f"--endpoint {server[0]} --protocol kserve")
    assert job.status == 2 and f"it has {', '.join(sorted(MODELS))}" in job.stderr
    job = run(f"--endpoint {server[0]}/v2/models/noise/versions/1 --protocol kserve {BRIEF}")
    assert (job.status, job.test["model"]) == (0, "noise")
    job = run(f"--endpoint {server[0]}/v2/models/noise/versions/2 --protocol kserve")
    assert job.status == 2 and "version 2 is not found" in job.stderr


@pytest.mark.parametrize("encoding", ["binary", "json"])
def test_triton_gets_each_sample_once_and_counts_as_hpinfer_does(load, tmp_path, encoding):
    samples = [[70000 + number] + [9] * (number % 3) for number in range(10)]
    write_lines(tmp_path / "ids.jsonl", [{"input_ids": ids, "label": ids[0] % 4} for ids in samples])
    job, served = load("tokens", f"--inputs ids.jsonl --mode accuracy --batch 4 --encoding {encoding}")
    test = job.test
    assert (job.status, test["accuracy"]["top1"]) == (0, 1), job.stdout
    assert (test["samples"], test["mean_batch"]) == (served.samples, served.samples / served.answered)
    assert served.batches == {4: 2, 2: 1}
    unpadded = [
        list(compress(ids, mask))
        for request in served.received
        for ids, mask in zip(request["input_ids"], request["attention_mask"], strict=True)
    ]
    assert sorted(unpadded) == samples


@pytest.mark.parametrize("encoding", ["binary", "json"])
def test_text_arrives_as_it_was_written(load, tmp_path, encoding):
    texts = ['say "hi"\n\\ ü', "second"]
    write_lines(tmp_path / "text.jsonl", [{"text": text} for text in texts])
    job, served = load("text", f"--inputs text.jsonl --mode accuracy --batch 2 --encoding {encoding}")
    assert job.status == 0, job.stdout
    assert served.received == [{"text": [[text] for text in texts]}]


def test_no_request_exceeds_tritons_largest_batch(load):
    job, served = load("noise", f"--batch {LARGEST_BATCH + 1}")
    assert (job.status, served.answered, served.failed) == (2, 0, 0)
    assert f"max_batch_size of {LARGEST_BATCH}" in job.stderr

    job, served = load("noise", "--scenario multi-stream --duration 0.2")
    test = job.test
    assert (test["endpoint"]["failed"], served.failed, list(served.batches)) == (0, 0, [LARGEST_BATCH])
    assert served.samples >= test["samples"] == 8 * test["requests"] > 0


def test_an_error_from_triton_is_counted_and_not_sent_again(load, tmp_path):
    write_lines(tmp_path / "ids.jsonl", [{"input_ids": [number]} for number in range(12)])
    job, served = load("flaky", "--inputs ids.jsonl --mode accuracy")
    test = job.test
    (error,) = test["endpoint"]["errors"]
    assert (job.status, test["verdict"], error["kind"], error["count"]) == (1, "INVALID", "http-500", 4)
    assert "every third request fails" in error["example"]
    assert (test["requests"], test["endpoint"]["failed"]) == (len(served.received), 4) == (8, 4)
    # Triton's statistics count an error that a model returns as an answer.
    assert served.answered + served.failed == 12


def test_triton_answers_as_the_host_does(load, models, tmp_path):
    options = f"--precision fp32 --batch 2 {BRIEF}"
    job, _ = load("resnet", f"--model {models}/resnet/weights --encoding binary,json {options}")
    tests = job.result["tests"]
    assert [(test["verdict"], test["endpoint"]["checked"]) for test in tests] == [("VALID", True)] * 2
    assert all(test["residual"] < 0.001 for test in tests)

    small_resnet(tmp_path / "other", seed=2)
    job, _ = load("resnet", f"--model ./other {options}")
    assert job.status == 1 and "failed the output check" in job.test["reasons"][0]


def test_users_each_wait_for_tritons_answer(load):
    job, served = load("noise", "--scenario users --concurrency 4 --duration 1")
    test = job.test
    assert (test["scenario"], test["endpoint"]["failed"], served.failed) == ("users", 0, 0), job.stdout
    # Triton has also seen the filling and the draining.
    assert served.batches == {1: served.answered} and served.answered > test["requests"] > 0
    # Little's law, which holds at any speed.
    assert test["samples_per_s"] * test["latency_ms"]["mean"] / 1000 == pytest.approx(4, rel=0.25)
