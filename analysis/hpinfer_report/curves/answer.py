"""How many users a system serves at a given speed, on how many GPUs, and at what cost."""

from collections.abc import Iterator
from dataclasses import dataclass

from ..errors import InputError
from ..files import Sources, each_usable, read_all, require_any, require_one_origin
from ..layout import LAYOUT_KEYS
from ..lists import REMARK, check_scope, remark, simulated
from ..report import Report
from ..result import Result
from ..score import with_checked_runs
from ..tables import Column, Row, Table
from ..text import plural, some
from ..workload import selects
from . import wording
from .demand import Demand
from .points import WORST_RUN_NOTE, skipped_points
from .services import Service, check_server_gpus, find_services, is_point, unused_server_gpus
from .sizing import Sizing, best_first

_AT_LEAST = "at least"


@dataclass
class Capacity(Report):
    """A table for each workload and system. Its rows are the layouts, the best first."""

    @property
    def sentences(self) -> list[str]:
        return [table.summary for table in self.tables]


def _columns(unit: str, demand: Demand) -> list[Column]:
    return [
        Column("layout", "Layout"),
        Column("users", "Users"),
        Column("basis", "Basis"),
        Column("estimated_users", "Estimate", "users"),
        Column("tokens_per_s_per_user", "Per user", "tokens/s"),
        Column("ttft_p90_ms", "TTFT p90", "ms"),
        Column("tokens_per_s", "Output", "tokens/s"),
        Column("tokens_per_s_per_gpu", f"Per {unit}", "tokens/s"),
        Column("tokens_per_kwh", "Energy", "tokens/kWh"),
        Column("gpus_needed", f"For {demand.users or 0:,}", f"{unit}s"),
        Column("gpu_cost_per_million_tokens", f"{unit[0].upper()}{unit[1:]} cost", "per M"),
        Column("energy_cost_per_million_tokens", "Energy cost", "per M"),
        *map(
            Column, ("copies_needed", "gpus_needed_is_scaled", "gpus", "device_kind", "copies", *LAYOUT_KEYS)
        ),
        *map(Column, ("mean_input_tokens", "mean_output_tokens", "runs", "energy_scope")),
        *map(Column, ("system", "model", "simulation", "file")),
        REMARK,
    ]


def _row(service: Service, sizing: Sizing, scope: str) -> Row:
    curve, point, result = sizing.curve, sizing.point, service.results[0]
    row: Row = {
        "layout": curve.name or None,
        "basis": _AT_LEAST if sizing.is_open_ended else "measured" if point else "no point will do",
        "gpus": curve.devices,
        "device_kind": service.unit,
        "copies": curve.copies,
        **{key: curve.points[0].tests[0].settings.integer(key) for key in LAYOUT_KEYS},
        "system": result.name,
        "model": service.model,
        "simulation": result.simulation or None,
        "file": "; ".join(str(own.file) for own in service.results),
        "remark": remark(*wording.remarks(sizing)),
    }
    if point is None:
        return row
    return row | {
        "users": point.users,
        "estimated_users": sizing.estimated_users,
        **point.figures(curve.devices, scope),
        "gpus_needed": sizing.devices_needed,
        "copies_needed": sizing.copies_needed,
        "gpus_needed_is_scaled": sizing.is_scaled if sizing.copies_needed else None,
        "gpu_cost_per_million_tokens": sizing.device_cost,
        "energy_cost_per_million_tokens": sizing.energy_cost(scope),
        "energy_scope": scope or None,
    }


def _notes(service: Service, sizings: list[Sizing], scope: str) -> Iterator[str]:
    points = [sizing.point for sizing in sizings if sizing.point]
    yield from wording.queue_notes(service, sizings)
    if any(len(point.runs) > 1 for point in points):
        yield WORST_RUN_NOTE
    if not service.curves[0].devices:
        yield wording.LACK_OF_GPUS + " It is needed for the figure per GPU, the GPUs needed and their cost."
    has_energy = [point.tokens_per_kwh(scope) is not None for point in points]
    if any(has_energy):
        yield f"Energy is that of the scope {scope}."
    if not all(has_energy):
        yield wording.lack_of_energy(service, scope)


def _table(service: Service, demand: Demand, scope: str, server_gpus: int | None) -> Table:
    sizings, result = best_first(service.curves, demand), service.results[0]
    scope = scope or service.energy_scope
    title = f"{', '.join([service.model, *service.work])}, on {result.name}: {service.hardware}"
    notes = [*_notes(service, sizings, scope), *unused_server_gpus(service, server_gpus)]
    if len(service.results) > 1:
        notes.append(f"The points are those of {some([str(own.file) for own in service.results])}.")
    notes += [f"{own.file} is a {own.shortfall}." for own in service.results if own.shortfall]
    return Table(
        simulated(result.simulation) + title,
        _columns(service.unit, demand),
        [_row(service, sizing, scope) for sizing in sizings],
        notes,
        simulated(result.simulation) + wording.answer(service, sizings, scope),
    )


def _general_notes(results: list[Result], tables: list[Table], demand: Demand) -> Iterator[str]:
    for result in results:
        if not any(map(is_point, result.tests)):
            yield f"{result.file} has no test of a language model with --scenario users."
        elif result.skipped:
            yield f"In {result.file}, {skipped_points(result)}"
    yield "A user's speed is 1000 / p90 TPOT, and TTFT is its p90. All rates count output tokens only."
    if any(row["basis"] == _AT_LEAST for table in tables for row in table.rows):
        yield "“At least” means that the layout has no valid point with more users, so it may serve more."
    if any(row["estimated_users"] for table in tables for row in table.rows):
        yield "An estimate is no measurement: it lies on a straight line from the row's point to the next."
    if any(row["gpus_needed_is_scaled"] for table in tables for row in table.rows):
        yield (
            f"The need of {plural(int(demand.users or 0), 'user')} is scaled in whole copies, "
            "as if each copy kept its measured share of the users. It includes no spare."
        )
    if demand.gpu_hour_price or demand.kwh_price:
        yield (
            "Costs are of a million output tokens (M), with their prompts, in the currency of the price. "
            "They hold while the row's users are all there; idle hours cost extra."
        )


def capacity(
    sources: Sources,
    tokens_per_s: float,
    ttft_ms: float | None = None,
    users: int | None = None,
    *,
    gpu_hour_price: float | None = None,
    kwh_price: float | None = None,
    server_gpus: int | None = None,
    test: str | None = None,
    scope: str = "",
) -> Capacity:
    """The most users who each get `tokens_per_s`, by the valid and steady points of the files' curves."""
    demand = Demand(tokens_per_s, ttft_ms, users, gpu_hour_price, kwh_price)
    readable, refused = read_all(sources)
    results = each_usable(with_checked_runs, readable, refused)
    require_any(results, refused)
    require_one_origin(results)
    check_scope(scope, results)
    chosen = [(one, own) for one in results for own in one.tests if selects(test or "all", own.settings)]
    if not (services := find_services(chosen, server_gpus)):
        fitting = f" that fits --test {test}" if test else ""
        problem = f"no file has a test of a language model with --scenario users{fitting}"
        raise InputError(*map(str, refused), f"{problem}; inputs/curve.toml runs such tests")
    check_server_gpus(server_gpus, results)
    tables = [_table(service, demand, scope, server_gpus) for service in services]
    return Capacity(tables, list(_general_notes(results, tables, demand)), refused)
