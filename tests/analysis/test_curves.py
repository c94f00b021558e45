"""Closed loops, ranges of lengths and traces: on the page, and in the other commands."""

from dataclasses import replace

import pytest
from synthetic import Case
from synthetic_curves import OLLAMA, SERVER, SPLIT, UNSPLIT, Point, alike
from test_page import load, panels
from test_publish import texts_in

from hpinfer_report import InputError, capacity, compare, export, html, publish, rank, scaling
from hpinfer_report.curves.charts import charts_of, services_of
from hpinfer_report.result import read
from hpinfer_report.subjects import Subject

UNSTEADY = Point(384, 9_000, 8, 90, tensor=4, steady=False)
ODD_MODEL = "<script>document.title = 'run'</script> $x^$"


@pytest.fixture(scope="module")
def campus(curve):
    return curve(*alike(UNSPLIT, met_share=0.5), *SPLIT, UNSTEADY, skipped=2)


@pytest.fixture(scope="module")
def with_server(campus, curve):
    odd = alike(SERVER, mean_output_tokens=400, settings=OLLAMA | {"served_model": ODD_MODEL})
    return html([campus, curve(*odd, name="chat")])


def drawn(axes, label):
    return [line.get_xydata().tolist() for line in axes.lines if line.get_label() == label]


def legend(axes):
    return [text.get_text() for text in axes.figure.legends[0].texts]


def test_the_frontier_is_steps_through_the_best_valid_points(with_server):
    (axes,) = panels(with_server, "curve-1")
    assert drawn(axes, "frontier") == [[[200, 48.75], [100, 375], [62.5, 487.5], [50, 775], [25, 800]]]
    # From a faster point, a step keeps that point's throughput until it reaches the next.
    assert {line.get_drawstyle() for line in axes.lines if len(line.get_xdata()) > 1} == {"steps-post"}
    assert drawn(axes, "INVALID or not steady") == [[[125, 1125]]]
    assert drawn(axes, "users wait in a queue") == [[[25, 800]]]
    assert {text.get_text() for text in axes.texts} == {
        str(own.users) for own in (*UNSPLIT, *SPLIT, UNSTEADY)
    }
    assert legend(axes)[:2] == [f"A: campus, 8 GPUs, fp16, {layout}" for layout in ("not split", "tensor 4")]
    assert axes.get_ylabel() == "Output per GPU (tokens/s)"


def test_servers_of_unknown_size_are_drawn_as_a_whole(with_server):
    (axes,) = panels(with_server, "curve-1-whole")
    assert drawn(axes, "frontier")[1] == [[80, 80], [40, 600], [20, 620]]
    assert legend(axes)[2].endswith("ended early: 1,000 tokens in, 400 out")


def test_given_their_gpus_servers_share_the_clusters_plot(curve):
    on_the_cpu = curve(replace(UNSPLIT[0], settings={"backend": "cpu"}))
    page = html([on_the_cpu, curve(*SERVER[:2], name="chat")], server_gpus=2)
    assert [plot.name for plot in page.plots if plot.name.startswith("curve")] == ["curve-1"]
    (axes,) = panels(page, "curve-1")
    assert drawn(axes, "frontier") == [[[100, 97.5]], [[80, 40], [40, 300]]]
    assert axes.get_ylabel() == "Output per rank or GPU (tokens/s)" and "8 ranks" in legend(axes)[0]


def test_a_server_joins_its_namesake_of_the_same_lengths(curve):
    others = [{"model": "qwen3-32b"}, {"input_tokens": 8192}]
    cluster = curve(UNSPLIT[0], *(replace(UNSPLIT[0], settings=own) for own in others))
    servers = curve(SERVER[0], replace(SERVER[0], settings=OLLAMA | {"most_input_tokens": 2000}), name="chat")
    results = map(read, (cluster, servers))
    subjects = [Subject(own, own.tests, index, False) for index, own in enumerate(results)]
    assert [(own.heading[:2], len(own.members)) for own in charts_of(services_of(subjects, None))] == [
        (["llama3.1-8b", "1000 tokens in"], 2),
        (["qwen3-32b", "1000 tokens in"], 1),
        (["llama3.1-8b", "8192 tokens in"], 1),
        (["Outside servers", "1000-2000 tokens in"], 1),
    ]


def test_the_curves_show_in_a_browser_and_fit_a_sheet_of_paper(tab, with_server, tmp_path):
    tab.call("Emulation.setEmulatedMedia", media="print")
    load(tab, with_server, tmp_path, width=688)
    assert tab.value("document.documentElement.scrollWidth") <= 688
    tab.call("Emulation.setEmulatedMedia", media="")
    assert tab.heard("Log.entryAdded") == [] and tab.each("script") == []
    assert tab.each("#curves img", "own.naturalWidth > 0") == [True, True]
    rows = tab.each("#curves tbody", "own.innerText.split(/\\s+/).join(' ').trim()")
    assert rows[3] == "not split 256 6,400 800 25.0 400 120 200 50.0 3,200 5,760,000 frontier"
    assert rows[9].endswith("left out the rate drifted; the curve ends: saturated")
    assert rows[11] == "16 1,000 400 600 40.0 500 75.0 125 frontier"
    (section,), (verdict,) = tab.each("#curves"), tab.each("#verdict")
    assert ODD_MODEL in section and "--server-gpus N" in section
    assert "2 planned points did not run" in verdict and "PARTIAL" not in verdict


def test_the_page_has_tokens_per_kwh_over_the_users(with_server):
    (axes,) = panels(with_server, "energy")
    users, tokens_per_kwh = axes.lines[0].get_data()
    assert list(users) == [own.users for own in UNSPLIT]
    assert list(tokens_per_kwh) == pytest.approx([own.tokens_per_s * 3600 / 4 for own in UNSPLIT])


def test_each_number_of_users_has_its_own_list(curve):
    slower = curve(Point(64, 2_000, 32, 150), Point(128, 2_100, 60, 300), name="slower")
    tables = rank([curve(*UNSPLIT[:3]), slower], "energy", "users").tables
    assert [table.title.split(", ")[1] for table in tables] == ["8 users", "64 users", "128 users"]
    assert tables[1].column("tokens_per_s") == [3_900, 2_000]
    assert tables[1].column("tokens_per_s_per_user") == [62.5, 31.25]
    assert tables[1].column("tokens_per_kwh") == pytest.approx([3.51e6, 1.8e6])
    assert tables[1].column("sweep") == ["concurrency=64"] * 2


def test_shorter_answers_are_neither_ranked_nor_judged_beside_full_ones(curve):
    full, short = curve(*SERVER), curve(*alike(SERVER, mean_output_tokens=400), name="chat")
    lists = rank([full, short], test="concurrency=16").tables
    assert [table.column("system") for table in lists] == [["campus"], ["chat"]]
    assert set(compare(short, full).tables[0].column("outcome")) == {"not judged: other lengths"}


def test_a_range_is_not_its_lower_end(curve):
    lengths = [{"input_tokens": 1, "most_input_tokens": 28}, {"input_tokens": 1}, {"input_tokens": 128}]
    file = curve(*(replace(UNSPLIT[0], settings=own) for own in lengths))
    assert len(rank(file, test="all").tables) == 3
    for place, words in enumerate(("1-28", "1", "128"), 1):
        (table,) = rank(file, test=f"input_tokens={words}").tables
        assert table.column("test") == [place] and f", {words} tokens in" in table.title
    assert export(file, "energy").column("settings_most_input_tokens") == [28, None, None]


@pytest.fixture
def arriving(made_up, edited):
    def make(arrivals):
        def change(job):
            job["tests/0000/settings"].attrs["arrivals"] = arrivals
            job["tests/0000/search"].clear()

        file = made_up(cases=(Case("llama3.1-8b", "server", "spread"),), probes=())
        return edited(file, change, f"{len(arrivals)}.h5")

    return make


def test_the_noise_of_a_rate_follows_its_arrivals(arriving):
    def spread(arrivals):
        return rank(arriving(arrivals), test="all").tables[0].rows[0]["spread_percent"]

    # 4 GPUs at 80% of 27 requests/s, for 600 s.
    assert spread("") == pytest.approx(196 / 51_840**0.5, rel=1e-3)
    assert spread("bursty:3") == pytest.approx(3 * spread(""))
    assert spread("monday.csv") is None


@pytest.mark.parametrize(("arrivals", "shown"), [("kims/monday.csv", "PATH"), ("bursty:2", "bursty:2")])
def test_a_copy_does_not_name_its_trace(arriving, tmp_path, arrivals, shown):
    publish(arriving(arrivals), tmp_path / "copy.h5")
    assert export(tmp_path / "copy.h5").column("settings_arrivals") == [shown]


def test_only_like_points_of_two_curves_are_compared(curve):
    before = curve(*UNSPLIT[2:4], SPLIT[1])
    after = curve(Point(128, 3_100, 40, 200), SPLIT[1], Point(256, 100, 900, 900, tensor=4), skipped=1)
    comparison = compare(before, after)
    assert {row["test"].rpartition(" ")[2] for row in comparison.regressions} == {"concurrency=128"}
    changes = {row["figure"]: row["change_percent"] for row in comparison.regressions}
    assert [changes[name] for name in ("output", "output per user", "output, gpu-board")] == pytest.approx(
        [-50] * 3
    )
    assert changes["token gap p99"] == pytest.approx(100)
    assert comparison.tables[0].column("outcome")[-2:] == ["only before", "only after"]
    with pytest.raises(InputError, match="no test or probe in common"):
        compare(curve(UNSPLIT[0]), curve(UNSPLIT[1]))


def test_scaling_keeps_the_users_fixed_and_projects_nothing(curve):
    larger = curve(Point(256, 12_160, 20, 200), Point(1024, 12_800, 40, 400), nodes=4)
    (table,) = scaling([curve(*UNSPLIT[:4]), larger]).tables
    assert "256 users" in table.title and table.column("speed_up") == pytest.approx([1, 1.9])


def test_the_frames_have_the_new_figures(campus):
    row = export(campus).rows[3]
    expected = {"tokens_per_s_per_user": 25, "tokens_per_s_per_gpu": 800, "tokens_per_kwh_gpu_board": 5.76e6}
    expected |= {"token_gap_p99_ms": 120, "longest_gap_p90_ms": 200, "goodput_met_share": 0.5}
    assert {key: row[key] for key in expected} == pytest.approx(expected)
    assert (row["settings_concurrency"], row["users_steady"]) == (256, True)
    assert export(campus, "energy").rows[3]["tokens_per_kwh"] == pytest.approx(5.76e6)
    assert export(campus, "skipped").column("test_index") == [10, 11]


def test_a_real_curve_has_the_executables_figures(measure, shown):
    options = "--model llama-tiny --scenario users --concurrency 2,4 --input-tokens 8-24 --output-tokens 8"
    file = measure(f"{options} --duration 1.5 --ttft-bound 10000", 1)
    stored, rows = shown(file)["tests"], export(file).rows
    for row, test in zip(rows, stored, strict=True):
        assert row["tokens_per_s_per_user"] == pytest.approx(test["tokens_per_s_per_user"])
        assert (row["token_gap_p99_ms"], row["goodput_met_share"]) == (test["token_gap_ms"]["p99"], 1)
    # On a busy host, a point may not become steady.
    steady = [users for users, test in zip((2, 4), stored, strict=True) if test["verdict"] == "VALID"]
    (table,) = capacity(file, 0.01, 10_000).tables
    assert "8-24 tokens in" in table.title and table.column("users") == [max(steady, default=None)]


def test_a_copy_of_a_long_curve_gives_the_same_answer(curve, tmp_path):
    points = [
        Point(users, 600, users, 100, mean_output_tokens=400, settings=OLLAMA) for users in range(1, 41)
    ]
    original, copy = curve(*points, skipped=1), tmp_path / "copy.h5"
    publish(original, copy)
    assert capacity(copy, 40).sentences == capacity(original, 40).sentences
    assert "25 users" in capacity(copy, 40).sentences[0] and read(copy).skipped
    assert "secret" not in texts_in(copy) and "internal" not in texts_in(copy)
