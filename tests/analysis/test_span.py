"""Rspan's lists and plots, and layouts with experts and stages, against figures worked out by hand."""

import pytest
from synthetic import GEMM_TFLOP_PER_S, SIX, span_case
from test_page import load, panels
from test_ranking import lists

from hpinfer_report import InputError, compare, export, html, publish, rank, read, scaling
from hpinfer_report.evenness import rank_speeds

# Four GPUs of 500 W each serve 8 requests a second, of 50 TFLOP and 128 tokens.
RSPAN, TOKENS_PER_S = 400, 1024
TOKENS_PER_KWH = TOKENS_PER_S * 3600 / 2
SPANNING = (span_case(),)
WITHIN_NODES = (span_case(expert=2, speed=1.5),)
LAYOUTS = (*SPANNING, *WITHIN_NODES, span_case(expert=2, pipeline=2, speed=0.75))


def test_rspan_is_the_executables_and_that_of_the_rules(made_up, shown):
    file = made_up(cases=SPANNING)
    (table,) = rank(file).tables
    (row,), stored = table.rows, shown(file)["score"]
    assert table.title == "Official results of Rspan, 16-bit, ruleset 1, by Rspan"
    assert row["rspan_tflop_per_s"] == pytest.approx(RSPAN) == stored["rspan_tflop_per_s"]
    for name, value in {"tokens_per_s": TOKENS_PER_S, "tokens_per_kwh": TOKENS_PER_KWH}.items():
        assert row[name] == pytest.approx(value) == stored["span"][name]
    assert row["rgemm_percent"] == pytest.approx(100 * RSPAN / (4 * GEMM_TFLOP_PER_S))
    assert (row["layout"], row["expert_group_nodes"], row["energy_scope"]) == ("expert 4", 2, "gpu-board")


def test_it_has_lists_of_its_own_by_standing_class_and_width(made_up, report):
    files = [
        made_up(),
        made_up("both", cases=(*SIX, *SPANNING), speed=2, watts={"gpu-board": 2000}),
        made_up(cases=SPANNING),
        made_up("narrow", cases=SPANNING, precision="fp8"),
        made_up("small", cases=(span_case(model="moe-tiny"),)),
        made_up("within", cases=WITHIN_NODES),
    ]
    assert lists(rank(files)) == {
        "Official results, 16-bit, ruleset 1, by Rserve": ["both", "synthetic"],
        "Official results of Rspan, 16-bit, ruleset 1, by Rspan": ["both", "synthetic"],
        "Official results of Rspan, 8-bit, ruleset 1, by Rspan": ["narrow"],
        "Official results of Rspan, small class, 16-bit, ruleset 1, by Rspan": ["small"],
        "Unofficial results of Rspan, 16-bit, ruleset 1, by Rspan": ["within"],
    }
    assert "spans two nodes" in rank(files).tables[-1].rows[0]["remark"]
    by_energy = lists(rank(files[1:3], by="energy"))
    assert by_energy["Official results of Rspan, 16-bit, ruleset 1, by tokens per kWh (gpu-board)"] == [
        "synthetic",
        "both",
    ]
    assert rank(files[:2], by="rspan").tables[-1].column("remark") == ["it has no Rspan"]
    assert rank(files[1:3], by="rlocal").tables[-1].column("remark") == ["it has only Rspan"]
    header = report("rank", *files, "--format", "csv").out.splitlines()[0].split(",")
    assert {"rserve_tflop_per_s", "rspan_tflop_per_s", "tokens_per_kwh", "expert_parallel"} <= set(header)


@pytest.mark.parametrize(
    ("group", "change", "words"),
    [
        ("score", {"rspan_tflop_per_s": 401.0}, "rspan_tflop_per_s is 401"),
        ("score/span", {"tokens_per_kwh": 1e9}, "tokens_per_kwh of Rspan"),
        ("score/span", {"expert_parallel": 2}, "the layout of Rspan"),
        ("score/span", {"class": "small"}, "other than moe-tiny"),
        ("score/span", {"test_index": 1}, "no valid 16-bit Server test"),
        ("tests/0000/tokens", {"expert_group_nodes": 3}, "the layout of Rspan"),
        ("tests/0000/settings", {"routing": "skewed"}, "routing other than balanced"),
        ("tests/0000/settings", {"tpot_bound_ms": 200.0}, "looser bound"),
    ],
)
def test_an_edited_rspan_is_refused(made_up, edited, group, change, words):
    with pytest.raises(InputError, match=words):
        rank(edited(made_up(cases=SPANNING), lambda job: job[group].attrs.update(change)))


@pytest.mark.parametrize(
    ("group", "words"), [("score/span", "within one node"), ("/", "claims to be official")]
)
def test_a_layout_within_nodes_cannot_claim_to_be_official(made_up, edited, group, words):
    with pytest.raises(InputError, match=words):
        rank(
            edited(made_up("within", cases=WITHIN_NODES), lambda job: job[group].attrs.update(official=True))
        )


def test_a_copy_keeps_rspan_and_the_exchanges(made_up, shown, tmp_path):
    original, copy = made_up(cases=SPANNING), tmp_path / "copy.h5"
    publish(original, copy)
    assert shown(copy)["score"] == shown(original)["score"]
    assert lists(rank(copy)) == lists(rank(original))
    assert export(copy, "exchanges").column("exchange") == ["dispatch", "combine"] * 4


def test_a_comparison_judges_rspan_only_between_like_runs(made_up):
    def outcome(after):
        rows = compare(made_up(cases=SPANNING), after).tables[0].rows
        return next(row["outcome"] for row in rows if row["figure"] == "Rspan")

    assert outcome(made_up(cases=SPANNING, speed=0.8)) == "REGRESSION"
    assert outcome(made_up("within", cases=WITHIN_NODES)) == "not judged: only one spans nodes"
    assert "precision" in outcome(made_up("narrow", cases=SPANNING, precision="fp8"))


def test_a_layout_that_hpinfer_left_out_is_one_of_one(made_up):
    file = made_up(cases=LAYOUTS)
    (row,) = rank(file, test="expert_parallel=2,pipeline_parallel=1").tables[0].rows
    assert (row["test"], row["sweep"]) == (2, "expert_parallel=2 pipeline_parallel=1")


def test_a_rank_is_compared_with_the_ranks_of_its_stage(made_up):
    result = read(made_up(nodes=4, cases=(span_case(pipeline=2),), slow_rank=1, probes=()))
    (speeds,) = rank_speeds(result, result.tests)
    assert speeds.from_median_percent.tolist() == pytest.approx([0, -30, 0, 0, 0, 0, 0, 0])
    one_to_a_stage = made_up(cases=(span_case(expert=1, pipeline=4),), probes=())
    assert panels(html(one_to_a_stage), "nodes")[0].images[0].get_array().count() == 0


def test_curves_keep_layouts_apart_and_only_tensor_parallelism_is_projected(made_up):
    files = [made_up(cases=SPANNING), made_up(nodes=4, cases=(span_case(), span_case(pipeline=2, speed=0.9)))]
    weak, strong = sorted(scaling(files).tables, key=lambda table: table.title, reverse=True)
    assert "expert parallel 4, on" in weak.title and weak.column("speed_up") == pytest.approx([1, 2])
    assert strong.column("layout") == ["expert 4", "expert 4, pipeline 2"]
    assert strong.column("speed_up") == pytest.approx([1, 1.8])
    assert "only tensor parallelism" in strong.notes[-1]


@pytest.fixture(scope="module")
def page(made_up):
    return html(made_up(cases=LAYOUTS))


def test_the_plots_hold_each_layout_and_its_exchanges(page):
    def widths(name):
        return [[bar.get_width() for bar in axes.patches] for axes in panels(page, name)]

    rates, tokens, per_kwh = widths("rspan")
    assert rates == pytest.approx([RSPAN, 1.5 * RSPAN, 0.75 * RSPAN])
    assert (tokens[0], per_kwh[0]) == pytest.approx((TOKENS_PER_S, TOKENS_PER_KWH))
    assert [bool(bar.get_hatch()) for bar in panels(page, "rspan")[0].patches] == [False, True, True]
    assert widths("unevenness") == [pytest.approx([1.2, 1.1, 1.1]), [0, 0, 25]]
    wire_kb, useful_kb = [2256] * 2 + [752] * 4 + [8] * 2, [1128] * 2 + [376] * 4 + [6] * 2
    assert widths("exchanges")[1] == wire_kb + useful_kb


def test_the_page_gives_rspan_and_the_account_of_its_network(tab, page, tmp_path):
    load(tab, page, tmp_path, width=688)
    assert tab.value("document.documentElement.scrollWidth") <= 688
    assert tab.each(".badges strong")[-1] == "Rspan: OFFICIAL, ruleset 1"
    assert tab.each(".scores dd")[:3] == ["400 TFLOP/s", "1,024 tokens/s", "1,843,200 tokens/kWh"]
    rows = tab.each("#links tbody", "own.innerText.split(/\\s+/).join(' ').trim()")
    assert rows[2].endswith("expert 2, pipeline 2 1 8.00 50.0 1.10 25.0")
    assert "1 decode dispatch 94 0.940 0.470 1.41 2,256 50.0 40.0" in rows


def test_two_results_stand_side_by_side_with_the_coverage_of_a_replay(made_up, edited):
    def replay(job):
        figures = {"check_answers": 60, "replayed_answers": 4, "picks": 1200, "differing_picks": 3}
        job["tests/0000"].create_group("replay").attrs.update(figures, pick_error=0.02, pick_error_limit=0.3)

    routed = edited(made_up(cases=(span_case(routing="model"),), speed=0.5), replay)
    both = html([made_up(cases=SPANNING), routed])
    per_gpu = panels(both, "overlay")[0]
    assert per_gpu.get_title("left") == "Rspan, 16-bit, ruleset 1"
    assert [bar.get_width() for bar in per_gpu.patches] == pytest.approx([RSPAN / 4, RSPAN / 8])
    assert "replayed 4 of 60 check answers, and differed in 3 of 1,200 picks" in both.text
    assert "Rspan is unofficial: the routing is not balanced" in both.text
