"""The package's keys are the executable's, and each has its effect here."""

import os
import subprocess
from importlib.resources import files

import pytest

from hpinfer_report import InputError, rank
from hpinfer_report.keys import KEYS
from hpinfer_report.records import Record
from hpinfer_report.workload import workload_of

WORK = """protocol model mode inputs preprocess scenario precision placement input_tokens output_tokens
    served_model latency_bound ttft_bound tpot_bound service_time payload probe weights routing
    think_time arrivals trace_speed attention_precision kv_cache""".split()
OTHER_VALUES = {"mode": "accuracy", "precision": "fp8"}


def test_the_table_is_that_of_the_executable():
    printed = subprocess.check_output([os.environ["HPINFER"], "list", "--keys"])
    stored = files("hpinfer_report").joinpath("keys.json").read_bytes()
    assert printed == stored, "run: hpinfer list --keys > analysis/hpinfer_report/keys.json"


@pytest.mark.parametrize("key", KEYS, ids=lambda key: key.name)
def test_only_the_keys_of_the_work_put_a_test_in_another_list(key):
    settings = Record(model="resnet50", scenario="server", precision="fp16", placement="spread")
    changed = Record(settings | {key.stored_as: OTHER_VALUES.get(key.name, 7)})
    assert (workload_of(changed) != workload_of(settings)) == (key.name in WORK)


@pytest.mark.parametrize("name", ["seed", "input_tokens", "payload_bytes", "concurrency", "kv_cache"])
def test_a_key_outside_the_allow_list_is_not_official(made_up, edited, name):
    def change(job):
        job["tests/0001/settings"].attrs[name] = 8

    with pytest.raises(InputError, match="claims to be official, but test 2 has another"):
        rank(edited(made_up(), change))
