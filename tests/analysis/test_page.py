"""The page in a browser, and what its plots hold."""

import base64
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.image import imread
from synthetic import GEMM_TFLOP_PER_S, MARK, SIX, Case, add_link_rows, troubled

from hpinfer_report import compare, export, html

ODD_NAME = '</title><script>document.title = "run"</script><img src="x.png"> $\\x^$ & 東京'


@pytest.fixture(scope="module")
def pages(seed, made_up):
    sweep = tuple(
        Case("resnet50", batch=batch, speed=speed) for batch, speed in [(1, 0.125), (8, 0.5), (64, 1)]
    )
    odd = made_up(ODD_NAME, nodes=4, gpus_per_node=4, speed=0.5, cases=(*sweep, SIX[1]), slow_rank=3)
    return {
        "real": html(seed),
        "large": html(made_up(system=troubled(nodes=150, gpus_per_node=2))),
        "two": html([made_up(cases=SIX[:2]), odd]),
    }


def panels(page, name):
    (plot,) = [plot for plot in page.plots if plot.name == name]
    return [axes for axes in plot.figure.axes if axes.get_label() != "<colorbar>"]


def load(tab, page, tmp_path, width=1100):
    page.save(tmp_path / "page.html")
    tab.open(tmp_path / "page.html", width)


@pytest.mark.parametrize("name", ["real", "large", "two"])
def test_it_opens_offline_and_fits_a_sheet_of_paper(tab, pages, tmp_path, name):
    tab.call("Emulation.setEmulatedMedia", media="print")
    load(tab, pages[name], tmp_path, width=688)  # A4, less its margins
    asked = [own["request"]["url"] for own in tab.heard("Network.requestWillBeSent")]
    assert [url for url in asked if not url.startswith("data:")] == [(tmp_path / "page.html").as_uri()]
    assert tab.heard("Log.entryAdded") == []
    assert tab.each("img", "own.naturalWidth > 0") == [True] * len(pages[name].plots)
    assert tab.value("document.documentElement.scrollWidth") <= 688
    assert tab.each("section", "own.id")[0] == "verdict"
    tab.call("Emulation.setEmulatedMedia", media="")


def test_a_real_runs_page_has_the_executables_verdicts_and_method(tab, pages, seed, shown, tmp_path):
    stored = shown(seed)
    load(tab, pages["real"], tmp_path)
    assert tab.each(".badges strong")[0] == f"Acceptance: {stored['acceptance']['verdict']}"
    cells = tab.each("#verdict td.word")
    assert [cell for cell in cells if "VALID" in cell] == [test["verdict"] for test in stored["tests"]]
    (method,) = tab.each("#method")
    for fact in [
        stored["build"]["flags"],
        *stored["libraries"].values(),
        "timer resolution",
        "Meters",
        "repeats",
    ]:
        assert fact in method
    names = {
        "throughput",
        "latency",
        "stages",
        "steps",
        "ceilings",
        "nodes",
        "links",
        "collectives",
        "exchanges",
        "timeline",
    }
    assert {plot.name for plot in pages["real"].plots} - {"energy", "conditions"} == names


def test_a_large_jobs_page_names_its_suspect_on_the_first_screen(tab, pages, tmp_path):
    load(tab, pages["large"], tmp_path)
    first_screen = " ".join(
        tab.each("p, td", "own.getBoundingClientRect().bottom < 900 ? own.textContent : ''")
    )
    for words in ("Acceptance: FAIL", "node0100", "GPU-000000c9", "--exclude="):
        assert words in first_screen
    assert MARK in tab.each("#method")[0]
    sheets = re.findall(rb"/Type /Page\b", base64.b64decode(tab.call("Page.printToPDF")["data"]))
    assert 3 <= len(sheets) <= 14


def test_a_name_stays_text(tab, pages, report, made_up, tmp_path):
    load(tab, pages["two"], tmp_path)
    assert f"B: {ODD_NAME}" in tab.each("h2")
    report("rank", made_up(ODD_NAME), "-o", "list.html")
    tab.open(tmp_path / "list.html")
    assert ODD_NAME in tab.each("td")
    assert tab.each("script, img") == []


def test_every_axis_has_a_unit(pages):
    for plot in (plot for page in pages.values() for plot in page.plots):
        for axes in plot.figure.axes:
            for axis in (axes.xaxis, axes.yaxis):
                ticks = [label.get_text() for label in axis.get_ticklabels()]
                if ticks and all(re.fullmatch(r"[-\u2212\d.,]+[kMG]?", tick) for tick in ticks):
                    assert re.search(r"\(.+\)|rank", axis.get_label_text()), (plot.name, ticks)


def test_the_tail_is_drawn_at_the_stored_figures_under_its_bound(pages, seed, shown):
    server = shown(seed)["tests"][1]
    (axes,) = [own for own in panels(pages["real"], "throughput") if "held 1 ms" in own.get_title("left")]
    lines = [line.get_xydata().tolist() for line in axes.lines]
    assert [[server["samples_per_s"], server["latency_ms"]["p99"]]] in lines
    assert [[0, 2000], [1, 2000]] in lines


def test_a_distribution_crosses_one_percent_at_the_executables_p99(pages, seed, shown):
    curves = [line for axes in panels(pages["real"], "latency") for line in axes.lines]
    (curve,) = [line for line in curves if line.get_label().startswith("2 server")]
    latencies_ms, percent = curve.get_data()
    assert percent[0] == 100
    assert latencies_ms[percent > 1][-1] == pytest.approx(
        shown(seed)["tests"][1]["latency_ms"]["p99"], rel=0.01
    )


def test_shares_of_the_ceilings(pages):
    shares = {
        axes.get_title("left"): [bar.get_width() for bar in axes.patches]
        for axes in panels(pages["two"], "ceilings")
    }
    assert shares["Arithmetic"][:2] == pytest.approx([100 * own * 160 / GEMM_TFLOP_PER_S for own in (1, 0.8)])
    assert shares["Links"][:2] == pytest.approx([0, 100 * 16_000 * 150_528 / 40e9])


def test_the_heat_maps_show_the_slow_gpu_and_the_slow_link(pages):
    for axes in panels(pages["large"], "nodes"):
        cells = axes.images[0].get_array()
        assert (cells.count(), np.unravel_index(cells.argmin(), cells.shape)) == (300, (1, 100))
        assert cells.min() == pytest.approx(-30, abs=3)
    cells = panels(pages["large"], "links")[2].images[0].get_array()
    assert (cells.shape, cells.argmin(), cells.min()) == ((60, 60), 0, pytest.approx(-50, abs=3))


def test_figures_of_whole_nodes_are_shown_but_are_no_links(tab, made_up, edited, tmp_path):
    def add_fabric(job):
        (rows,) = (own["rows"] for own in job["probes"].values() if own["settings"].attrs["probe"] == "links")
        figures = [b"node-injection", b"node-injection", b"bisection"]
        add_link_rows(
            rows, rank=[0, 4, -1], peer=[4, 0, np.nan], figure=figures, bytes_per_s=[150e9, 90e9, 160e9]
        )

    plain = made_up(system=troubled(2))
    before, after = html(plain), html(edited(plain, add_fabric))
    matrices = (
        [axes.images[0].get_array().tolist() for axes in panels(own, "links")] for own in (before, after)
    )
    assert next(matrices) == next(matrices)
    load(tab, after, tmp_path)
    assert tab.each("#links .table:last-child tbody", "own.innerText.split(/\\s+/).join(' ').trim()") == [
        "node-injection GB/s 120 90.0 node0001 node0000",
        "bisection GB/s 160 160 - -",
    ]


def test_second_measurements_are_exported_and_count_in_nothing(made_up, edited):
    def retest(job):
        for source, target in (("tests", "retests"), ("probes", "retested_probes")):
            job.copy(f"{source}/0000", f"{target}/0000")
        job["retested_probes/0000/rows/tflop_per_s"][:] = 1

    original = made_up()
    retested = edited(original, retest)
    assert set(export(retested, "retested_probes").column("tflop_per_s")) == {1}
    assert export(retested, "retests").column("model") == ["resnet50"]
    assert len(export(retested).rows) == len(SIX) and not compare(original, retested).regressions


def test_heat_maps_of_one_quantity_share_a_scale_across_files(pages):
    def scales(name, place=slice(None)):
        maps = [axes for letter in "ab" for axes in panels(pages["two"], f"{name}-{letter}")[place]]
        return {tuple(np.round(axes.images[0].get_clim())) for axes in maps}

    assert scales("nodes") == {(-30, 30)}
    assert scales("conditions", slice(1)) == {(63, 86)}


def test_several_files_stand_per_gpu_per_node_and_per_joule(pages):
    per_gpu, per_node, per_joule = (
        [bar.get_width() for bar in own.patches] for own in panels(pages["two"], "overlay")[:3]
    )
    slower = 10_000 * 15.7 / 16
    assert per_gpu == pytest.approx([20_000, slower])
    assert per_node == pytest.approx([40_000, 4 * slower])
    assert per_joule == pytest.approx([40, slower / 500])


def test_energy_per_sample_falls_with_the_batch(pages):
    (curve,) = [line for line in panels(pages["two"], "energy")[0].lines if len(line.get_xdata()) == 3]
    assert list(curve.get_xdata()) == [1, 8, 64]
    assert list(curve.get_ydata()) == pytest.approx(
        [500 * 16 / 15.7 / 10_000 / own for own in (0.125, 0.5, 1)]
    )


def test_the_timeline_shows_the_hot_rank_beside_the_median(pages):
    rows = {axes.get_ylabel().split("\n")[0]: axes for axes in panels(pages["two"], "timeline-b")}
    assert set(rows) == {"Busy (%)", "Power of", "Core clock", "Temperature", "Throttled"}
    assert rows["Temperature"].lines[0].get_ydata()[-1] == pytest.approx(65, abs=0.1)
    assert rows["Temperature"].dataLim.y1 == pytest.approx(88, abs=0.1)
    assert set(rows["Throttled"].lines[0].get_ydata()) == {0, 1}


def test_plots_export_as_svg_and_png(report, partial, tmp_path):
    assert report("html", partial, "-o", "page.html", "--plots", "plots").status == 0
    drawn = re.findall(r'id="plot-(\w+)"', (tmp_path / "page.html").read_text())
    assert len(drawn) >= 6
    for name in drawn:
        assert ElementTree.parse(tmp_path / f"plots/{name}.svg").getroot().tag.endswith("svg")
        assert imread(tmp_path / f"plots/{name}.png").std() > 0.01
