"""Attention and the KV cache in fp8, through the real executable and the reference backend."""

import re

import pytest


def test_both_options_reach_their_models_and_show_in_the_result(run):
    job = run(
        "--model bert-mini,llama-tiny --backend reference --precision fp8 --attention-precision fp8 "
        "--kv-cache fp8 --batch 1 --input-tokens 8 --output-tokens 4 --duration 0.1"
    )
    assert job.status == 0, job.stdout + job.stderr
    settings = [test["settings"] for test in job.result["tests"]]
    assert [(own["attention_precision"], own["kv_cache"]) for own in settings] == [
        ("fp8", "wide"),
        ("wide", "fp8"),
    ]
    assert "attention_precision=fp8" in job.stdout and "kv_cache=fp8" in job.stdout


def test_an_fp8_cache_beside_wide_products_has_the_limit_of_8_bits(run):
    job = run(
        "--model llama-tiny --backend reference --kv-cache wide,fp8 --batch 1 --input-tokens 8 "
        "--output-tokens 4 --duration 0.1"
    )
    assert job.status == 0, job.stdout + job.stderr
    wide, narrow = job.result["tests"]
    assert (wide["residual_limit"], narrow["residual_limit"]) == (0.01, 0.3)
    assert wide["residual"] < 0.001 and 0.01 < narrow["residual"] < 0.15


def test_a_plan_fits_twice_the_sequences_into_an_fp8_cache(hpinfer):
    job = hpinfer("run --model llama3.1-70b --precision fp8 --kv-cache wide,fp8 --dry-run --plan-for 1x2:48")
    wide, narrow = map(int, re.findall(r"sequences that fit: (\d+)", job.stdout))
    assert narrow == pytest.approx(2 * wide, abs=2)


def test_check_has_the_cases_only_on_request(hpinfer):
    job = hpinfer("check --backend reference --precision fp8 --attention-precision fp8")
    assert job.status == 0, job.stdout + job.stderr
    assert "head size 64, reading fp8" in job.stdout and "fp8 cache" not in job.stdout


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("run --model llama-tiny --backend cpu --kv-cache fp8", "the cpu backend has no fp8"),
        ("check --backend cpu --kv-cache fp8", "the cpu backend has no fp8"),
        ("check --backend reference --precision int8 --attention-precision fp8", "only to the precision fp8"),
        ("check --backend reference --kv-cache int8", "--kv-cache int8: unknown kv_cache"),
    ],
)
def test_what_cannot_work_is_refused(hpinfer, command, words):
    job = hpinfer(command)
    assert (job.status, words in job.stderr) == (2, True), job.stderr
