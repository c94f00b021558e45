"""The scripts' own logic, against stand-ins for the GPU, the program and the package installers."""

import json
import os
import sys
from pathlib import Path

import pytest
from commands import ROOT, run, write


@pytest.mark.parametrize(
    ("file", "header", "allowed"),
    [
        ("src/job/a.cpp", "plan/plan.hpp", True),
        ("src/plan/a.cpp", "job/job.hpp", False),
        ("src/plan/a.cpp", "../job/job.hpp", False),
        ("src/engine/a.hpp", "kernels/ops.hpp", True),
        ("src/verdict/a.hpp", "kernels/device.hpp", False),
        ("src/unheard_of/a.cpp", "vector", False),
        ("kernels/cuda/a.cu", "records/text.hpp", False),
        ("kernels/cuda/a.cu", "cudnn.h", True),
        ("kernels/host/a.cpp", "cuda_runtime.h", False),
        ("collectives/a.cpp", "kernels/ops.hpp", False),
        ("collectives/a.cpp", "kernels/cuda/check.hpp", False),
        ("collectives/nccl/a.cpp", "kernels/cuda/check.hpp", True),
        ("src/job/a.cpp", "highfive/highfive.hpp", False),
        ("src/serving/a.cpp", "nccl.h", False),
    ],
)
def test_include_order(tmp_path, file, header, allowed):
    write(tmp_path / file, f'#include "{header}"\n')
    result = run(sys.executable, ROOT / "scripts/check_includes.py", tmp_path)
    assert result.returncode == (0 if allowed else 1)
    assert allowed or result.stderr.startswith(str(Path(file).parent))


def test_files_may_not_include_each_other(tmp_path):
    write(tmp_path / "src/load/a.hpp", '#include "load/b.hpp"\n')
    assert run(sys.executable, ROOT / "scripts/check_includes.py", tmp_path).returncode == 0
    write(tmp_path / "src/load/b.hpp", '#include "load/a.hpp"\n')
    assert "include each other" in run(sys.executable, ROOT / "scripts/check_includes.py", tmp_path).stderr


@pytest.mark.parametrize(("second", "clashes"), [("src/load/b.cpp", True), ("src/plan/b.cpp", False)])
def test_files_that_are_compiled_as_one_share_no_local_name(tmp_path, monkeypatch, second, clashes):
    monkeypatch.chdir(tmp_path)
    for file, parameter in (("src/load/a.cpp", "int"), (second, "double")):
        write(
            tmp_path / file, f"namespace {{\nint half({parameter} n) {{ return n / 2; }}\n}}  // namespace\n"
        )
    result = run(sys.executable, ROOT / "scripts/check_local_names.py", "src/load/a.cpp", second)
    assert (result.returncode != 0, "local half()" in result.stderr) == (clashes, clashes)


def test_an_install_happens_once_unless_it_was_cut_short_or_changed(tmp_path):
    for name in ("common.sh", "packages.sh"):
        write(tmp_path / "scripts/lib" / name, (ROOT / "scripts/lib" / name).read_text())
    script = 'source "$0"; fetch() { mkdir "$1" && echo fetched && $WORKS; }; once x fetch "$1"'

    def install(package, works):
        result = run("bash", "-c", script, tmp_path / "scripts/lib/packages.sh", package, WORKS=works)
        return result.returncode, result.stdout

    assert install("a=1", "false") == (2, "fetched\n")
    assert install("a=1", "true") == (0, "fetched\n")
    assert install("a=1", "false") == (0, "")
    assert install("a=2", "true") == (0, "fetched\n")


def test_the_launcher_takes_cudnn_whole_from_one_folder(tmp_path):
    names = write(tmp_path / "names", "libcudart.so.99\nlibcudnn.so.99\n")
    for name in ("libcudart", "libcudnn", "libcudnn_graph"):
        write(tmp_path / f"toolkit/lib64/{name}.so.99")
    script = 'source "$0"; use_nvidia_libraries "$1" && echo "$LD_LIBRARY_PATH"'
    command = ("bash", "-c", script, ROOT / "scripts/lib/bundle/nvidia.sh", names)
    variables = {"CUDA_HOME": tmp_path / "toolkit", "PYTHONPATH": tmp_path / "site"}
    variables["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"

    refused = run(*command, **variables)
    assert refused.returncode == 3
    assert "parts of them: libcudnn.so.99\n" in refused.stderr

    for part in ("", "_graph", "_heuristic", "_engines_precompiled", "_engines_runtime_compiled"):
        write(tmp_path / f"site/nvidia/cudnn/lib/libcudnn{part}.so.99")
    assert run(*command, **variables).stdout == f"{tmp_path}/site/nvidia/cudnn/lib:{tmp_path}/toolkit/lib64\n"


def gpu_table(stand_in, tmp_path, program, *options, nvidia_smi="echo 'GPU 0: stand-in'", **variables):
    stand_in("nvidia-smi", nvidia_smi)
    stand_in("experts_benchmark", "exit 0")
    stand_in("compute-sanitizer", "echo '========= Invalid __global__ write'; exit 99")
    stand_in("mpirun", "exit 0")
    result = run(
        ROOT / "tests/gpu/run",
        "--program",
        stand_in("hpinfer", program),
        *options,
        tmp_path / "logs",
        **variables,
    )
    rows = [line.split(maxsplit=1) for line in result.stdout.splitlines()[:-1] if line]
    return result.returncode, dict(rows)


def test_gpu_run_carries_on_past_failures(stand_in, tmp_path):
    program = """case "$*" in
      *resnet50*fp16*) echo 'server INVALID: late'; exit 1 ;;
      show*) echo '"energy_j": null' ;;
    esac"""
    status, rows = gpu_table(stand_in, tmp_path, program, "--repeat", "0")
    failed = {name: row for name, row in rows.items() if not row.startswith("PASS")}
    assert status == 1
    assert len(rows) == 56
    sanitized = {
        f"compute-sanitizer-{name}"
        for name in ("check", "bert-base-fp8", "resnet50-fp8", "llama-tiny", "moe-tiny")
    }
    # The stand-in writes no plans.
    unproven = {name for name in rows if name.startswith("unproven-")} - {"unproven-check"}
    assert len(unproven) == 4
    assert set(failed) == {"resnet50-fp16", "energy", *sanitized, *unproven}
    assert "INVALID: late" in failed["resnet50-fp16"]
    assert all("Invalid __global__ write" in failed[name] for name in sanitized)


def test_gpu_run_repeats_the_open_faults_command_until_it_fails(stand_in, tmp_path):
    program = f"""echo "$*" >>{tmp_path}/calls; [ "$(wc -l <{tmp_path}/calls)" -lt 5 ] || exit 3"""
    status, rows = gpu_table(stand_in, tmp_path, program, "--only", "repeated", "--repeat", "100")
    assert status == 1 and "FAIL in run 5" in rows["bert-base-fp8-repeated"]
    assert (tmp_path / "calls").read_text().count("--model bert-base --precision fp8 --batch 8") == 5


def test_gpu_run_passes_when_its_rows_do(stand_in, tmp_path):
    status, rows = gpu_table(stand_in, tmp_path, """echo '"energy_j": 71.5'""", "--only", "energy|^check$")
    assert (status, list(rows)) == (0, ["check", "energy"])


@pytest.mark.parametrize(
    ("dropped", "outcome"),
    [
        ("cudnn eng1: unknown engine", "PASS"),
        ("cublaslt 3 + own finish: cannot be captured", "PASS"),
        ("cublaslt 3 + own finish: gives 1 where 2 is right", "FAIL"),
        ("cudnn eng1: refused; own bottleneck by warps: is off by 3", "FAIL"),
        ("8 at a time: is off by 3", "FAIL"),
    ],
)
def test_gpu_run_fails_an_unproven_kernel_that_the_tuner_dropped(stand_in, tmp_path, dropped, outcome):
    plans = tmp_path / "plans.json"
    plans.write_text(json.dumps({"pooled conv": "apart", "conv fp8 dropped": dropped}, indent=1))
    program = (
        f'[ "$HPINFER_ENABLE" = all ] && mkdir "$HPINFER_CACHE" && cp {plans} "$HPINFER_CACHE/plans-1.json"'
    )
    _, rows = gpu_table(stand_in, tmp_path, program, "--only", "^unproven-resnet50-fp8")
    assert rows["unproven-resnet50-fp8"].startswith(outcome)
    assert '"pooled conv": "apart"' in (tmp_path / "logs/unproven-resnet50-fp8.log").read_text()


def test_gpu_run_sanitizes_the_unproven_kernels_on_request(stand_in, tmp_path):
    _, rows = gpu_table(stand_in, tmp_path, "exit 0", "--only", "sanitizer-unproven-resnet50")
    assert list(rows) == [f"compute-sanitizer-unproven-resnet50{end}" for end in ("", "-races")]
    for name, tool in zip(rows, ("memcheck", "racecheck"), strict=True):
        assert f"--tool {tool} " in (tmp_path / f"logs/{name}.log").read_text()


def test_gpu_run_uses_a_second_gpu_and_skips_a_model_that_does_not_fit(stand_in, tmp_path):
    nvidia_smi = """case "$*" in *memory.total*) echo 46068 ;; *) printf 'GPU %s\\n' 0 1 2 ;; esac"""
    only = "nccl-expert|qwen.*balanced"
    _, rows = gpu_table(
        stand_in, tmp_path, "exit 0", "--only", only, nvidia_smi=nvidia_smi, CUDA_VISIBLE_DEVICES="2,1"
    )
    assert [row[:4] for row in rows.values()] == ["PASS", "SKIP", "PASS"]
    assert "CUDA_VISIBLE_DEVICES=2,1 " in (tmp_path / "logs/nccl-expert.log").read_text().replace("\\", "")


def test_gpu_run_keeps_to_its_budget(stand_in, tmp_path):
    status, rows = gpu_table(stand_in, tmp_path, "exec sleep 50", "--budget", "3")
    assert status == 1
    assert "stopped at its limit" in rows["check"]
    assert "not run" in rows["energy"]


def test_gpu_run_refuses_without_a_gpu(stand_in):
    stand_in("nvidia-smi", "exit 9")
    result = run(ROOT / "tests/gpu/run")
    assert (result.returncode, result.stdout) == (2, "")
    assert "no GPU" in result.stderr
