"""Real inputs in built-in serving, against transformers."""

import json
import shutil
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers as tf
from downloads import model_folder
from PIL import Image
from small_models import small_bert, small_llama, small_resnet

PHOTOS = Path(files("skimage") / "data")
FP32 = "--precision fp32 --mode accuracy --predictions out.jsonl"


def predictions(folder):
    return [json.loads(line) for line in (folder / "out.jsonl").read_text().splitlines()]


def write_lines(path, lines):
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))


@pytest.fixture
def photos(tmp_path):
    folder = tmp_path / "photos"
    folder.mkdir()
    for name in ("rocket.jpg", "hubble_deep_field.jpg", "retina.jpg"):
        shutil.copy(PHOTOS / name, folder)
    for name, mode in [("chelsea", "RGB"), ("astronaut", "RGB"), ("coffee", "CMYK"), ("camera", "L")]:
        Image.open(PHOTOS / f"{name}.png").convert(mode).save(folder / f"{name}.JPG", progressive=True)
    return folder


@pytest.fixture
def trained_resnet():
    return model_folder("microsoft/resnet-50", ["preprocessor_config.json"])


def test_photographs_get_the_top_five_of_transformers_pipeline(run, tmp_path, photos, trained_resnet):
    pipeline = tf.pipeline("image-classification", str(trained_resnet), device="cpu")
    names = sorted(file.name for file in photos.iterdir())
    theirs = [[best["label"] for best in pipeline(str(photos / name))] for name in names]
    # Four labels are the best class, two the third best, and one is none of the five.
    labels = [
        pipeline.model.config.label2id[five[place]]
        for five, place in zip(theirs, [0, 0, 0, 0, 2, 2], strict=False)
    ]
    (tmp_path / "labels.txt").write_text(
        "".join(f"{name} {label}\n" for name, label in zip(names, [*labels, 0], strict=True))
    )

    job = run(f"--model {trained_resnet} --inputs photos --labels labels.txt --batch 2 {FP32}", ranks=2)
    assert job.status == 0, job.stdout + job.stderr
    ours = predictions(tmp_path)
    assert [line["name"] for line in ours] == names
    assert [[pipeline.model.config.id2label[best] for best in line["classes"]] for line in ours] == theirs
    assert job.test["accuracy"] == {"kind": "classes", "samples": 7, "top1": 4 / 7, "top5": 6 / 7}


def test_preprocessing_is_timed_only_if_asked_and_a_broken_file_is_named(run, tmp_path, photos):
    small_resnet(tmp_path / "resnet")
    for large in ("hubble_deep_field.jpg", "retina.jpg"):
        (photos / large).unlink()
    options = "--model ./resnet --precision fp32 --batch 2 --inputs photos"
    untimed, timed = run(f"{options} --preprocess untimed,timed --duration 0.2").result["tests"]
    assert "preprocess" not in untimed["stages_ms"]
    assert timed["stages_ms"]["preprocess"] > timed["stages_ms"]["ingest"] > 0
    for test in (untimed, timed):
        assert test["verdict"] == "VALID" and min(test["stages_ms"].values()) >= 0
        assert sum(test["stages_ms"].values()) == pytest.approx(test["latency_ms"]["mean"])

    (photos / "coffee.JPG").write_bytes((photos / "coffee.JPG").read_bytes()[:3000])
    for mode in ("performance", "accuracy"):
        job = run(f"{options} --mode {mode}", ranks=2)
        (message,) = job.messages
        assert job.status == 2 and "photos/coffee.JPG" in message


def test_more_samples_than_a_pool_holds_each_get_their_own_span(run, hpinfer, tmp_path):
    model = small_bert(tmp_path / "bert")
    ids = np.random.default_rng(1).integers(0, 500, (2100, 6))
    write_lines(tmp_path / "ids.jsonl", ids.tolist())
    job = run(f"--model ./bert --inputs ids.jsonl --batch 16 --placement clients:2 {FP32}", ranks=3)
    assert job.status == 0, job.stdout + job.stderr
    with torch.inference_mode():
        start, end = model(torch.tensor(ids)).values()
    scores = (start[:, :, None] + end[:, None, :]).masked_fill(torch.ones(6, 6).tril(-1).bool(), -1e9)
    ours = predictions(tmp_path)
    assert [line["sample"] for line in ours] == list(range(2100))
    first, last = np.array([line["span"] for line in ours]).T
    np.testing.assert_allclose(scores[range(2100), first, last], scores.amax((1, 2)), atol=1e-4)
    assert hpinfer("show result.h5 --predictions").stdout == (tmp_path / "out.jsonl").read_text()


def test_a_language_model_continues_real_prompts(run, tmp_path):
    model = small_llama(tmp_path / "llama")
    lines = [
        {"input_ids": list(range(9, 9 + length)), "output_tokens": out}
        for length, out in [(3, 5), (200, 2), (40, 9)]
    ]
    write_lines(tmp_path / "ids.jsonl", lines)
    job = run(f"--model ./llama --inputs ids.jsonl --tensor-parallel 2 {FP32}", ranks=2)
    assert job.status == 0, job.stdout + job.stderr
    for line, ours in zip(lines, predictions(tmp_path), strict=True):
        text = line["input_ids"] + ours["tokens"]
        best = model(torch.tensor([text])).logits[0].argmax(-1).tolist()
        assert ours["tokens"] == best[len(line["input_ids"]) - 1 : -1]
        assert len(ours["tokens"]) == line["output_tokens"]

    write_lines(tmp_path / "ids.jsonl", [[7] * 11])
    test = run("--model ./llama --inputs ids.jsonl --output-tokens 3 --precision fp32 --duration 0.2").test
    assert test["verdict"] == "VALID"
    assert (test["tokens"]["input_tokens"], test["tokens"]["output_tokens"]) == (
        11 * test["requests"],
        3 * test["requests"],
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--model llama-tiny --inputs text.jsonl", "tokenize"),
        ("--model bert-base --inputs wide.jsonl", "wide.jsonl:1"),
        ("--model llama-tiny --inputs wide.jsonl", "wide.jsonl:1"),
        ("--model resnet50 --inputs text.jsonl", "takes a folder of JPEG images"),
        ("--model bert-base --inputs .", "takes a file of JSON Lines"),
        ("--model resnet50 --inputs absent", "No such file"),
        ("--mode accuracy", "--inputs"),
        ("--predictions out.jsonl", "--mode accuracy"),
    ],
)
def test_inputs_that_do_not_suit_are_refused(run, tmp_path, options, message):
    write_lines(tmp_path / "text.jsonl", ["hello"])
    write_lines(tmp_path / "wide.jsonl", [[999_999]])
    job = run(options)
    assert job.status == 2 and message in job.stderr
