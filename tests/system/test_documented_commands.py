"""The commands that the manual, the help and the messages give can be typed as they stand."""

import fnmatch
import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image
from small_models import small_bert, small_resnet

ROOT = Path(__file__).resolve().parents[2]
PAGES = [
    ROOT / "README.md",
    ROOT / "analysis/README.md",
    ROOT / "examples/README.md",
    *ROOT.glob("docs/**/*.md"),
]


def shell_lines():
    for page in PAGES:
        for block in re.findall(
            r"^ *```sh\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
        ):
            yield from block.replace("\\\n", " ").splitlines()
    for program in ([os.environ["HPINFER"]], [sys.executable, "-B", "-m", "hpinfer_report"]):
        text = subprocess.check_output([*program, "--help"], cwd=ROOT / "analysis", text=True)
        yield from re.search(r"(?is)examples:\n(.*?)\n\n", text)[1].splitlines()


def commands(program):
    """The words before the program, and those from it on."""
    found = {}
    for line in shell_lines():
        for part in line.split(" && "):
            words = shlex.split(part.partition(" | ")[0], comments=True)
            for place, word in enumerate(words):
                if re.fullmatch(program, word) and "--help" not in words:
                    found[" ".join(words[place:])] = words[:place], words[place:]
                    break
    assert found
    return pytest.mark.parametrize(("before", "words"), found.values(), ids=found)


@pytest.fixture(scope="module")
def workplace(tmp_path_factory):
    """With all that the examples take for granted."""
    folder = tmp_path_factory.mktemp("workplace")
    (folder / "inputs").symlink_to(ROOT / "inputs")
    for images in ("val", "photos"):
        (folder / images).mkdir()
        Image.new("RGB", (8, 8)).save(folder / images / "a.jpg")
    deck = (ROOT / "inputs/small.toml").read_text()
    texts = {"val_map.txt": "a.jpg 0", "ids.jsonl": "[1, 2]", "user.conf": "*.Server.target_qps = 100"}
    texts["trace.csv"] = "time_s\n" + "".join(f"{second}\n" for second in range(3000))
    for name, text in {**texts, "mine.toml": deck, "deck.toml": deck}.items():
        (folder / name).write_text(text)
    small_resnet(folder / "microsoft/resnet-50")
    small_bert(folder / "google-bert/bert-base-uncased")
    quick = [os.environ["HPINFER"], "run", "--model", "delay", "--duration", "0.01", "-o", "old.h5"]
    subprocess.run(quick, cwd=folder, check=True, capture_output=True)
    return folder


@commands(r"(bin/)?hpinfer")
def test_hpinfer(workplace, before, words):
    arguments = words[1:]
    if arguments[0] == "show":
        arguments[1] = "old.h5"
    elif arguments[0] == "check" and "--kv-cache" in arguments:
        arguments += ["--backend", "reference"]  # the only one here that has fp8
    elif arguments[0] == "run":
        arguments += [] if "--dry-run" in arguments else ["--dry-run"]
        # The examples are for GPUs.
        arguments += [] if {"--backend", "--endpoint"} & {*arguments} else ["--backend", "cuda"]
    ranks = next((before[at + 1] for at, word in enumerate(before) if word in ("-np", "-n")), "1")
    launcher = [os.environ["MPIEXEC"], "-n", ranks] if "--tensor-parallel" in arguments else []
    command = [*launcher, os.environ["HPINFER"], *arguments]
    job = subprocess.run(command, cwd=workplace, capture_output=True, text=True, timeout=300, check=False)
    assert job.returncode == 0, job.stderr
    assert "early stopping needs" not in job.stdout


@commands("hpinfer-report")
def test_hpinfer_report(before, words, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "analysis")
    from hpinfer_report.options import parser

    assert parser().parse_args(words[1:]).command == words[1]


@commands(r"jobscripts/[\w-]+\.(sbatch|sh)")
def test_the_scripts_that_are_named_exist(before, words):
    assert (ROOT / words[0]).is_file()


@pytest.mark.parametrize("script", sorted(ROOT.glob("jobscripts/*.s[bh]*")), ids=lambda script: script.name)
def test_every_job_script_has_help_and_knows_when_it_was_not_submitted(script):
    def outside_slurm(*arguments):
        variables = {name: os.environ[name] for name in ("PATH", "HPINFER")}
        return subprocess.run(
            ["bash", script, *arguments], env=variables, capture_output=True, text=True, check=False
        )

    shown = outside_slurm("--help")
    assert (shown.returncode, shown.stdout[:6], "SBATCH" in shown.stdout) == (0, "usage:", False), (
        shown.stderr
    )
    if script.suffix == ".sbatch":
        bare = outside_slurm()
        assert (bare.returncode, "submit it: sbatch" in bare.stderr) == (2, True)


def test_a_stream_that_no_device_could_make_valid_is_foreseen(hpinfer):
    job = hpinfer("run --model llama3.1-70b --backend cuda --scenario single-stream --dry-run")
    assert "use --min-requests 64" in job.stdout


def test_the_download_hint_fetches_what_is_read_and_only_what_would_run(hpinfer, tmp_path):
    def refusal():
        return hpinfer("run --model someone/thing", variables={"HF_HUB_CACHE": str(tmp_path)}).stderr

    # One pattern, since the versions of hf disagree on how to give several.
    *_, option, pattern = shlex.split(refusal().partition("download it with: ")[2])
    wanted = ["config.json", "model.safetensors.index.json", "model-00001-of-00002.safetensors"]
    others = ["pytorch_model.bin", "tf_model.h5", "flax_model.msgpack", "original/consolidated.00.pth"]
    assert (option, fnmatch.filter(wanted + others, pattern)) == ("--include", wanted)
    assert f"--include '{pattern}'" in (ROOT / "docs/reference/models.md").read_text()

    entry = tmp_path / "models--someone--thing"
    for name, text in {
        "refs/main": "abc",
        "snapshots/abc/config.json": json.dumps({"model_type": "t5"}),
    }.items():
        (entry / name).parent.mkdir(parents=True)
        (entry / name).write_text(text)
    assert '"t5" is not supported' in refusal() and "hf download" not in refusal()
