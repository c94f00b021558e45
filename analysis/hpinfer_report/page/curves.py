"""The table of a service's points."""

from collections.abc import Iterator

from .. import figures
from ..curves.charts import frontier_of, place_of
from ..curves.points import WORST_RUN_NOTE, Point
from ..curves.services import Curve, Service, unused_server_gpus
from ..curves.wording import LACK_OF_GPUS, lack_of_energy
from ..lists import REMARK, remark
from ..subjects import Subject
from ..tables import Column, Row, Table

_MOST_ROWS = 300


def _columns(service: Service) -> list[Column]:
    settings = service.first.settings
    is_fixed = all(
        f"{way}_tokens" in settings and f"most_{way}_tokens" not in settings for way in ("input", "output")
    )
    as_asked = is_fixed and not any(test.ended_early for test in service.tests)
    return [
        Column("layout", "Layout"),
        Column("users", "Users"),
        Column("mean_input_tokens", "" if as_asked else "Mean in", "tokens"),
        Column("mean_output_tokens", "" if as_asked else "Mean out", "tokens"),
        Column("tokens_per_s", "Output", "tokens/s"),
        Column("tokens_per_s_per_gpu", f"Per {service.unit}", "tokens/s"),
        Column("tokens_per_s_per_user", "Per user", "tokens/s"),
        Column("ttft_p90_ms", "TTFT p90", "ms"),
        Column("token_gap_p99_ms", "Gap p99", "ms"),
        Column("longest_gap_p90_ms", "Longest gap", "p90, ms"),
        Column("met_percent", "In bounds", "%"),
        Column("goodput_tokens_per_s", "Goodput", "tokens/s"),
        Column("tokens_per_kwh", "Energy", "tokens/kWh"),
        Column("standing", "Point"),
        REMARK,
    ]


def _row(curve: Curve, point: Point, scope: str, best: list[tuple[float, float]]) -> Row:
    met_share = point.lowest("goodput_met_share")
    standing = "frontier" if place_of(point, curve.devices) in best else None
    return {
        "layout": curve.name,
        "users": point.users,
        **point.figures(curve.devices, scope),
        "token_gap_p99_ms": point.highest("token_gap_p99_ms"),
        "longest_gap_p90_ms": point.highest("longest_gap_p90_ms"),
        "met_percent": None if met_share is None else 100 * met_share,
        "goodput_tokens_per_s": point.lowest("goodput_tokens_per_s"),
        "standing": "left out" if point.fault else "queued" if point.queued else standing,
        "remark": remark(point.reason or point.fault, curve.ending if point is curve.points[-1] else ""),
    }


def _notes(service: Service, scope: str) -> Iterator[str]:
    points = [point for curve in service.curves for point in curve.points]
    if ending := figures.early_ending(*service.tests):
        yield f"These are not the lengths asked for: {ending}."
    if not service.curves[0].devices:
        yield LACK_OF_GPUS
    if any(point.queued for point in points):
        yield "At a queued point, users keep their speed only because others wait, so it is on no frontier."
    if any(len(point.runs) > 1 for point in points):
        yield WORST_RUN_NOTE
    if scope:
        yield f"Energy is that of the scope {scope}."
    if not all(point.tokens_per_kwh(scope) for point in points):
        yield lack_of_energy(service, scope)


def points_table(subject: Subject, service: Service, server_gpus: int | None) -> Table:
    scope, best = service.energy_scope, frontier_of(service)
    rows = [_row(curve, point, scope, best) for curve in service.curves for point in curve.points]
    title = subject.mark(f"{', '.join([service.model, *service.work])}, on {service.hardware}")
    notes = [*_notes(service, scope), *unused_server_gpus(service, server_gpus)]
    return Table(title, _columns(service), rows, notes).first(_MOST_ROWS, "export has all")
