"""The lists of Rspan, which stand beside those of Rserve."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from . import figures
from .figures import value_of
from .layout import LAYOUT_KEYS
from .lists import SPREAD, Entry, describe_system, list_table, remark, simulated, unofficial_remark
from .result import Result
from .score import gemm_of_width
from .span import SpanScore, group_nodes, spans_nodes
from .tables import Column, Row, Table

SPAN_ORDERS = {
    "performance": "Rspan",
    "rspan": "Rspan",
    "per-gpu": "Rspan per GPU",
    "energy": "tokens per kWh",
}


def _row(result: Result, score: SpanScore) -> Row:
    test, bits = score.test, score.test.workload.precision_bits
    gemm = gemm_of_width(result, test.settings.text("backend"), bits)
    is_alike = (result.score_class, result.score.integer("precision_bits")) == (score.score_class, bits)
    reasons = "" if score.official else unofficial_remark(result.span_reasons)
    return describe_system(result) | {
        **{key: test.settings.integer(key) for key in LAYOUT_KEYS},
        "official": score.official,
        "class": score.score_class,
        "precision_bits": bits,
        "layout": test.layout.short,
        "expert_group_nodes": group_nodes(test),
        "spans_nodes": spans_nodes(test),
        "rspan_tflop_per_s": score.rspan.value,
        "rspan_per_gpu_tflop_per_s": score.rspan.value / result.devices(test),
        "tokens_per_s": value_of(score.tokens_per_s),
        "rgemm_percent": 100 * score.rspan.value / gemm if gemm else None,
        "rserve_tflop_per_s": result.score.number("rserve_tflop_per_s") if is_alike else None,
        "remark": remark(reasons, result.shortfall),
    }


def span_entries(result: Result, score: SpanScore, by: str, scope: str) -> Iterator[tuple[str, Entry]]:
    """Each with the energy scope of its list, if that is ordered by energy."""
    row = _row(result, score)
    energy: dict[str, Row] = {
        own: {"tokens_per_kwh": figure.value, "mean_w": figures.mean_w(score.test, own)}
        for own, figure in score.tokens_per_kwh.items()
    }
    if by == "energy":
        for own, figure in score.tokens_per_kwh.items():
            if scope in ("", own):
                yield own, Entry(result, figure, row, energy)
    elif by in SPAN_ORDERS:
        share = 1 / result.devices(score.test) if by == "per-gpu" else 1
        yield "", Entry(result, score.rspan.times(share), row, energy)


def _columns(by: str) -> list[Column]:
    columns = [
        Column("rspan_tflop_per_s", "Rspan", "TFLOP/s"),
        Column("tokens_per_s", "Output", "tokens/s"),
        Column("tokens_per_kwh", "Efficiency", "tokens/kWh"),
        Column("mean_w", "Power" if by == "energy" else "", "W"),
        Column("rspan_per_gpu_tflop_per_s", "Rspan/GPU", "TFLOP/s"),
        Column("rgemm_percent", "Of Rgemm", "%"),
        Column("rserve_tflop_per_s", "Rserve", "TFLOP/s"),
        Column("layout", "Layout"),
        Column("expert_group_nodes", "Experts span", "nodes"),
        *map(Column, (*LAYOUT_KEYS, "spans_nodes", "official", "class")),
    ]
    columns.insert({"energy": 3, "per-gpu": 5}.get(by, 1), SPREAD)
    return columns


def span_lists(scored: Sequence[tuple[Result, SpanScore]], by: str, scope: str) -> list[Table]:
    lists = defaultdict(list)
    for result, score in scored:
        bits = score.test.workload.precision_bits
        place = (result.simulation, not score.official, score.score_class, -result.ruleset, bits != 16, bits)
        standing = f"{'Official' if score.official else 'Unofficial'} results of {score.kind}"
        for own, entry in span_entries(result, score, by, scope):
            order = SPAN_ORDERS[by] + (f" ({own})" if own else "")
            title = f"{simulated(result.simulation)}{standing}, ruleset {result.ruleset}, by {order}"
            lists[place, own, title].append(entry)
    return [
        list_table(title, _columns(by), members, own or scope, by)
        for (_, own, title), members in sorted(lists.items())
    ]
