"""How many users, on how many GPUs, at what cost. The expected values are worked out by hand."""

import csv
import io
import json
from dataclasses import replace

import pytest
from synthetic import utc
from synthetic_curves import OLLAMA, SERVER, SPLIT, UNSPLIT, Point, alike

from hpinfer_report import InputError, capacity


@pytest.fixture(scope="module")
def campus(curve):
    return curve(*UNSPLIT, *SPLIT, skipped=2)


def best(answer):
    (table,) = answer.tables
    return table.rows[0]


@pytest.mark.parametrize(
    ("speed", "ttft_ms", "layout", "users"),
    [
        (30, None, "not split", 128),
        (50, None, "not split", 128),  # exactly at the limit
        (50.1, None, "not split", 64),
        (80, None, "tensor 4", 32),
        (30, 150, "not split", 64),
        (30, 100, "tensor 4", 32),
    ],
)
def test_the_most_users_are_those_of_a_measured_point(campus, speed, ttft_ms, layout, users):
    answer = capacity(campus, speed, ttft_ms)
    assert (best(answer)["layout"], best(answer)["users"], best(answer)["basis"]) == (
        layout,
        users,
        "measured",
    )
    assert f"8 GPUs serve {users} users with the layout “{layout}”" in answer.sentences[0]


def test_an_estimate_is_marked_and_is_not_the_answer(campus):
    # TPOT is 20 ms at 128 users and 40 ms at 256, so it is 25 ms a quarter of the way.
    answer = capacity(campus, 40)
    assert (best(answer)["users"], best(answer)["estimated_users"]) == (128, 160)
    assert "160" not in answer.sentences[0] and "An estimate is no measurement" in str(answer)
    # TTFT goes from 200 to 400 ms, and passes 225 ms an eighth of the way.
    assert best(capacity(campus, 40, 225))["estimated_users"] == 144


def test_users_who_wait_in_a_queue_count_only_under_a_limit_on_ttft(campus):
    answer = capacity(campus, 22)
    assert (best(answer)["users"], best(answer)["estimated_users"]) == (256, None)
    assert best(answer)["remark"] == "512 users waited in a queue, and TTFT was 40.0 s"
    assert any("--ttft" in note for note in answer.tables[0].notes)
    assert best(capacity(campus, 22, 60_000))["users"] == 512


def test_an_outside_servers_queue_shows_in_its_ttft(curve):
    waiting = Point(64, 620, 50, 52_000, settings=OLLAMA)
    assert best(capacity(curve(*SERVER, waiting), 15))["users"] == 32
    alone = capacity(curve(waiting), 15)
    assert "TTFT of 52.0 s" in alone.sentences[0] and "No lighter point" in str(alone)


def test_long_prompts_with_short_answers_are_no_queue(curve):
    short = alike((Point(8, 100, 10, 600), Point(16, 150, 12, 900)), settings={"output_tokens": 16})
    assert best(capacity(curve(*short), 30))["users"] == 16


def test_a_curve_that_ends_fast_enough_gives_a_lower_limit(curve):
    answer = capacity(curve(*UNSPLIT[:3], replace(UNSPLIT[3], steady=False), skipped=1), 10)
    assert (best(answer)["users"], best(answer)["basis"]) == (128, "at least")
    assert "serve at least 128 users" in answer.sentences[0]
    assert best(answer)["remark"] == "the curve ends: saturated; left out: 256 users, not steady"


@pytest.mark.parametrize(
    ("speed", "ttft_ms", "words"),
    [
        (300, None, "The fastest was 2 users with the layout “tensor 4”, at 200 tokens/s each"),
        (30, 10, "the soonest to answer was 2 users with the layout “tensor 4”"),
    ],
)
def test_where_no_point_will_do_the_best_is_named(campus, speed, ttft_ms, words):
    answer = capacity(campus, speed, ttft_ms, users=100, gpu_hour_price=2)
    assert answer.sentences[0].startswith("No measured point") and words in answer.sentences[0]
    for key in ("users", "gpus_needed", "gpu_cost_per_million_tokens"):
        assert answer.tables[0].column(key) == [None, None]


def test_a_server_that_buffers_has_no_speed(curve):
    (sentence,) = capacity(curve(*alike(SERVER, tpot_ms=None)), 1).sentences
    assert "There is no answer" in sentence and "no TPOT was measured" in sentence


def test_the_gpus_needed_come_in_whole_copies(campus):
    # A copy serves 128 / 8 = 16 users on one GPU, or 96 / 2 = 48 on four.
    answer = capacity(campus, 30, users=1000)
    assert answer.tables[0].column("gpus_needed") == [63, 84]
    assert "1,000 users need 63 GPUs" in answer.sentences[0]
    assert "scaled from 8 GPUs, not measured" in answer.sentences[0]
    as_measured = capacity(campus, 30, users=128)
    assert (best(as_measured)["gpus_needed"], best(as_measured)["gpus_needed_is_scaled"]) == (8, False)


def test_a_few_users_may_need_another_layout_than_the_most(campus):
    (sentence,) = capacity(campus, 80, users=2).sentences
    assert "32 users with the layout “tensor 4”" in sentence
    assert "2 users need 2 GPUs, as 2 copies of “not split”" in sentence


def test_costs_are_of_output_tokens_and_are_not_added(campus):
    # 6,400 tokens/s are 23.04 million an hour, on 8 GPUs that draw 4 kW.
    answer = capacity(campus, 25, gpu_hour_price=2.88, kwh_price=0.288)
    row = best(answer)
    assert (row["tokens_per_s_per_gpu"], row["tokens_per_kwh"]) == (800, pytest.approx(5.76e6))
    assert row["gpu_cost_per_million_tokens"] == pytest.approx(1)
    assert row["energy_cost_per_million_tokens"] == pytest.approx(0.05)
    words = "cost 1.00 in GPU time and 0.0500 in energy (gpu-board); the two are not added"
    assert f"a million output tokens {words}" in answer.sentences[0]


def test_the_worst_repeat_decides(curve):
    slower = Point(128, 5_000, 35, 300, repeat=1)
    assert best(capacity(curve(*UNSPLIT[:3], slower), 30))["users"] == 64
    row = best(capacity(curve(*UNSPLIT[:3], slower), 25))
    assert (row["users"], row["tokens_per_s"], row["ttft_p90_ms"], row["runs"]) == (128, 5_000, 300, 2)
    unsteady = replace(UNSPLIT[2], repeat=1, steady=False)
    assert best(capacity(curve(*UNSPLIT[:3], unsteady), 30))["users"] == 64


def test_a_later_job_on_the_same_system_adds_its_points(curve, campus):
    between = Point(192, 6_300, 30, 300)
    assert best(capacity([campus, curve(between)], 30))["users"] == 192
    for other in (curve(between, name="elsewhere"), curve(between, nodes=4), curve(between, name="")):
        assert [table.rows[0]["users"] for table in capacity([campus, other], 30).tables] == [128, 192]


def test_each_workload_has_its_own_answer(curve):
    others = [{"most_input_tokens": 2000}, {"think_time_s": 5.0}, {"precision": "fp8"}]
    file = curve(UNSPLIT[0], *(replace(UNSPLIT[1], settings=own) for own in others))
    titles = [table.title.partition(", on ")[0] for table in capacity(file, 30).tables]
    assert titles == [
        "llama3.1-8b, fp16, 1000 tokens in, 1000 tokens out",
        "llama3.1-8b, fp16, 1000-2000 tokens in, 1000 tokens out",
        "llama3.1-8b, fp16, 1000 tokens in, 1000 tokens out, think time 5 s",
        "llama3.1-8b, fp8, 1000 tokens in, 1000 tokens out",
    ]
    assert len(capacity(file, 30, test="fp8").tables) == 1


def test_the_gpus_of_outside_servers_are_never_guessed(curve):
    unknown = capacity(curve(*SERVER), 30, users=100, gpu_hour_price=2.16, kwh_price=1)
    row = best(unknown)
    assert (row["users"], row["tokens_per_s"], row["copies_needed"]) == (16, 600, 7)
    lacking = ("tokens_per_s_per_gpu", "gpus_needed", "gpu_cost_per_million_tokens", "tokens_per_kwh")
    assert [row[key] for key in lacking] == [None] * 4
    assert "--server-gpus N" in str(unknown) and "--power-log CSV" in str(unknown)
    row = best(capacity(curve(*SERVER), 30, users=100, gpu_hour_price=2.16, server_gpus=2))
    assert [row[key] for key in lacking[:3]] == [300, 14, pytest.approx(2)]
    stated = capacity(curve(*alike(SERVER, settings=OLLAMA | {"server_gpus": 4})), 30, server_gpus=2)
    assert best(stated)["tokens_per_s_per_gpu"] == 150 and "--server-gpus 2 is not used" in str(stated)


def test_answers_that_ended_early_are_named_by_their_lengths(curve):
    answer = capacity(curve(*alike(SERVER, mean_output_tokens=400)), 30)
    assert "ended answers early, so the mean lengths were 1,000 tokens in, 400 out" in answer.sentences[0]


def test_a_power_log_gives_the_energy_of_outside_servers(report, curve, tmp_path):
    (tmp_path / "pdu.csv").write_text("".join(f"{utc(time_s)},1080 W\n" for time_s in range(-10, 500, 5)))
    logged = [curve(*SERVER), "--power-log", "pdu.csv", "--format", "json"]
    (table,) = json.loads(report("capacity", *logged, "--tokens-per-s", 30, "--kwh-price", 0.4).out)["tables"]
    # 600 tokens/s are 2.16 million an hour.
    assert table["rows"][0]["tokens_per_kwh"] == pytest.approx(2e6)
    assert "cost 0.200 in energy (site-log)" in table["summary"]
    (table,) = json.loads(report("energy", *logged).out)["tables"]
    assert (table["rows"][1]["users"], table["rows"][1]["tokens_per_kwh"]) == (16, pytest.approx(2e6))


def test_ranks_on_a_cpu_are_not_called_gpus(curve):
    answer = capacity(curve(*alike(UNSPLIT[:2], settings={"backend": "cpu"})), 30, users=80, gpu_hour_price=1)
    assert "8 ranks serve" in answer.sentences[0] and "need 10 ranks" in answer.sentences[0]
    assert "GPU" not in str(answer).replace("made-up GPU", "")


def test_a_simulation_is_marked_and_stands_beside_no_measurement(campus, edited):
    simulated = edited(campus, lambda job: job.attrs.update(simulation="an emulator"))
    assert capacity(simulated, 30).sentences[0].startswith("SIMULATED (an emulator)")
    with pytest.raises(InputError, match="cannot stand beside measurements"):
        capacity([campus, simulated], 30)


def test_a_raised_rate_is_refused(campus, edited):
    with pytest.raises(InputError, match="its figures disagree: tokens_per_s of test 1"):
        capacity(edited(campus, lambda job: job["tests/0000/tokens"].attrs.update(tokens_per_s=1e6)), 30)


def test_every_format_has_the_sentence_and_keeps_a_name_as_text(report, curve):
    file = curve(*UNSPLIT[:3], name="=<b>")
    answers = {
        form: report("capacity", file, "--tokens-per-s", 55, "--format", form)
        for form in ("text", "csv", "json", "markdown", "html")
    }
    for answer in answers.values():
        assert answer.status == 0 and "8 GPUs serve 64 users" in " ".join([answer.out, *answer.messages])
    (row,) = csv.DictReader(io.StringIO(answers["csv"].out))
    assert (row["users"], row["system"]) == ("64", "'=<b>")
    assert "<b>" not in answers["html"].out


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("", "required: --tokens-per-s"),
        ("--tokens-per-s 0", "--tokens-per-s is 0; it must be above 0"),
        ("--tokens-per-s nan", "--tokens-per-s is nan"),
        ("--tokens-per-s 30 --ttft -1", "--ttft is -1"),
        ("--tokens-per-s 30 --users 0", "--users is 0"),
        (f"--tokens-per-s 30 --users {10**400}", "at most 1,000,000,000,000"),
        ("--tokens-per-s 30 --users 2.5", "--users"),
        ("--tokens-per-s 30 --gpu-hour-price $2", "--gpu-hour-price"),
        ("--tokens-per-s 30 --kwh-price inf", "--kwh-price is inf"),
        ("--tokens-per-s 30 --server-gpus 0", "from 1 to"),
        ("--tokens-per-s 30 --server-gpus 4", "no file has a curve of any"),
        ("--tokens-per-s 30 --scope wall", "they have: gpu-board"),
        ("--tokens-per-s 30 --test fp8", "that fits --test fp8"),
    ],
    ids=lambda text: text[:40],
)
def test_bad_input_gets_one_line(report, campus, options, cause):
    answer = report("capacity", campus, *options.split())
    (message,) = answer.messages
    assert (answer.status, answer.out, cause in message) == (2, "", True)


def test_a_file_without_a_curve_is_told_how_to_get_one(report, seed):
    answer = report("capacity", seed, "--tokens-per-s", 30)
    assert answer.status == 2 and "inputs/curve.toml" in answer.messages[0]
