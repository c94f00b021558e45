"""Speed-up, the stage that grows, and projections, against arithmetic."""

import pytest
from synthetic import Case, put

from hpinfer_report import InputError, scaling


def table_of(report, words):
    (table,) = [table for table in report.tables if words in table.title]
    return table


def with_rate(samples_per_s):
    def change(job):
        for run in job["tests"].values():
            run.attrs["duration_s"] = run.attrs["samples"] / samples_per_s
            run.attrs["samples_per_s"] = float(samples_per_s)

    return change


@pytest.fixture(scope="module")
def three_sizes(measure):
    options = "--model delay --service-time 5 --batch 2 --duration 0.4 --placement local,spread"
    return [measure(options, ranks) for ranks in (1, 2, 3)]


@pytest.mark.parametrize(("index", "placement"), [(0, "local"), (1, "spread")])
def test_real_runs_of_three_sizes(three_sizes, shown, index, placement):
    rates = [shown(file)["tests"][index]["samples_per_s"] for file in three_sizes]
    table = table_of(scaling(three_sizes, []), placement)
    assert table.column("kind") == ["baseline", "measured", "measured"]
    assert table.column("speed_up") == pytest.approx([rate / rates[0] for rate in rates])
    assert table.rows[2]["efficiency_percent"] == pytest.approx(100 * rates[2] / rates[0] / 3)
    assert ("says nothing of the network" in table.notes[0]) == (placement == "spread")


@pytest.mark.parametrize("placement", ["local", "spread"])
def test_real_files_are_projected_only_if_the_last_rank_added_enough(three_sizes, edited, placement):
    def table_at(*rates):
        """The rates are set, since on a busy host three ranks can be slower than two."""
        pairs = zip(three_sizes, rates, strict=True)
        files = [edited(file, with_rate(rate), f"{rate}.h5") for file, rate in pairs]
        return table_of(scaling(files, [8]), placement)

    grown = table_at(400, 800, 1050)
    assert grown.column("kind")[3:] == ["projection"]
    assert grown.rows[3]["samples_per_s"] == pytest.approx(2800)
    assert "no measurement" in grown.notes[-1]
    # A third rank should add 50%, and must add 0.6 of that.
    level = table_at(400, 800, 1030)
    assert "projection" not in level.column("kind")
    assert "throughput changed by +29%" in level.notes[-1]


def test_spread_is_held_against_two_nodes_and_names_the_stage_that_grows(made_up):
    def cases(speed, transfer_ms):
        return Case("resnet50"), Case("resnet50", placement="spread", speed=speed, transfer_ms=transfer_ms)

    report = scaling(
        [made_up(nodes=nodes, cases=cases(*own)) for nodes, *own in [(1, 1, 0), (2, 0.8, 2), (8, 0.6, 7)]]
    )
    local, spread = table_of(report, "local"), table_of(report, "spread")
    assert local.column("kind")[0] == "baseline"
    assert local.column("speed_up")[:3] == pytest.approx([1, 2, 8])
    assert set(local.column("growing_stage")) == {None}
    assert spread.column("kind")[:3] == ["measured", "baseline", "measured"]
    assert spread.column("efficiency_percent")[:3] == pytest.approx([125, 100, 75])
    assert (spread.rows[2]["growing_stage"], spread.rows[2]["growth_ms"]) == ("transfer", pytest.approx(5))


def test_the_projection_levels_off_where_a_shrinking_link_is_full(made_up):
    shared = {"cases": (Case("resnet50", placement="spread"),), "link_latency_ms": 0}
    files = [made_up(nodes=nodes, link_bytes_per_s=32e9 / nodes, **shared) for nodes in (2, 4)]
    fits, full = scaling(files, [16, 64]).tables[0].rows[2:]
    assert (fits["samples_per_s"], fits["limited_by"]) == (pytest.approx(16 * 20_000), "device")
    assert (full["samples_per_s"], full["limited_by"]) == (pytest.approx(64 * 1e9 / 150_528), "network")


def test_a_split_model_is_projected_as_a_ring(measure, seed, edited, shown):
    def time_steps(job):
        parts = {"compute_ms": 8, "waiting_ms": 0, "latency_ms": 1, "wire_ms": 1, "whole_ms": 10}
        put(job["tests/0004/traffic"], 2, kind="decode", **parts)
        job["tests/0004/tokens"].attrs["decode_s"] = 1.0

    alone = measure("--model llama-tiny --batch 4 --duration 0.3", 1)
    rates = shown(alone)["tests"][0]["samples_per_s"], shown(seed)["tests"][4]["samples_per_s"]
    (real,) = scaling([alone, seed]).tables
    assert real.title.startswith("Strong scaling: llama-tiny")
    assert real.rows[1]["speed_up"] == pytest.approx(rates[1] / rates[0])
    # On four ranks: half the compute, three hops for one, and 3/4 of the tensor for 1/2.
    projected = scaling([alone, edited(seed, time_steps)], [4]).tables[0].rows[2]
    assert projected["samples_per_s"] == pytest.approx(rates[1] * 10 / (4 + 3 + 1.5))


def test_one_size_is_no_curve(seed):
    with pytest.raises(InputError, match="two job sizes or more; these files have 2 ranks"):
        scaling(seed)


@pytest.mark.parametrize("placement", ["local", "spread"])
def test_a_flat_sweep_is_not_projected_to_grow(made_up, placement):
    files = [
        made_up(nodes=nodes, cases=(Case("resnet50", placement=placement, speed=2 / nodes),))
        for nodes in (2, 4)
    ]
    (table,) = scaling(files).tables
    assert table.column("kind") == ["baseline", "measured"]
    assert "There is no projection" in table.notes[-1] and "0%" in table.notes[-1]
