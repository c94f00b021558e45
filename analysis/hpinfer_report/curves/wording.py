"""The answer on capacity in words. Whatever was not measured is marked."""

from collections.abc import Iterator

from .. import figures
from ..text import number, plural, some
from .points import Point, duration
from .services import Service
from .sizing import Sizing, smallest

LACK_OF_GPUS = "The number of GPUs behind the outside servers is not known; give it with --server-gpus N."


def _measured(point: Point) -> str:
    ttft = f" and a TTFT of {duration(point.ttft_ms)}" if point.ttft_ms else ""
    return f"{number(point.speed or 0)} tokens/s each{ttft}"


def _layout(sizing: Sizing) -> str:
    return f" with the layout “{sizing.curve.name}”" if sizing.curve.layout else _variant(sizing)


def _variant(sizing: Sizing) -> str:
    return f" with {sizing.curve.variant}" if sizing.curve.variant else ""


def _none_will_do(service: Service, sizings: list[Sizing]) -> str:
    demand = sizings[0].demand
    usable = [(point, sizing) for sizing in sizings for point in sizing.usable]
    if not usable:
        first = service.curves[0].points[0]
        users = plural(first.users, "user")
        return f"There is no answer, since no point counts. The first, of {users}, is {first.fault}."
    if fast := [pair for pair in usable if demand.is_fast_enough(pair[0])]:
        point, sizing = min(fast, key=lambda pair: pair[0].ttft_ms or 0)
        problem = f"No measured point gives {demand}{'' if demand.ttft_ms else ' without a queue'}."
        problem += " Of those that are fast enough, the soonest to answer was"
    else:
        point, sizing = max(usable, key=lambda pair: pair[0].speed or 0)
        problem = f"No measured point is fast enough for {demand}. The fastest was"
    return f"{problem} {plural(point.users, 'user')}{_layout(sizing)}, at {_measured(point)}."


def _most_users(service: Service, best: Sizing, point: Point) -> str:
    devices = best.curve.devices
    subject = (
        f"{plural(devices, service.unit)} serve{'s' * (devices == 1)}"
        if devices
        else "the outside servers serve"
    )
    users = ("at least " if best.is_open_ended else "") + plural(point.users, "user")
    ending = " The curve ended while it was still fast enough." if best.is_open_ended else ""
    return f"At {best.demand}, {subject} {users}{_layout(best)}, measured at {_measured(point)}.{ending}"


def _need(service: Service, sizing: Sizing) -> str:
    curve, copies, devices = sizing.curve, sizing.copies_needed or 0, sizing.devices_needed
    whole = f"“{curve.name}”" if curve.layout else "these servers"
    parts = f"{copies:,} {'copy' if copies == 1 else 'copies'} of {whole}"
    need = f"{plural(devices, service.unit)}, as {parts}" if devices else parts
    origin = f" from {plural(curve.devices, service.unit)}" if curve.devices else ""
    mark = f"scaled{origin}, not measured" if sizing.is_scaled else "the size that was measured"
    wanted = int(sizing.demand.users or 0)
    return f"{plural(wanted, 'user')} need{'s' * (wanted == 1)} {need} ({mark})."


def _costs(service: Service, best: Sizing, scope: str) -> Iterator[str]:
    costs = []
    if cost := best.device_cost:
        costs.append(f"{number(cost)} in {service.unit} time")
    if cost := best.energy_cost(scope):
        costs.append(f"{number(cost)} in energy ({scope})")
    if costs:
        apart = "; the two are not added" if len(costs) > 1 else ""
        yield f"With {plural(best.users, 'user')}, a million output tokens cost {' and '.join(costs)}{apart}."


def answer(service: Service, sizings: list[Sizing], scope: str) -> str:
    best = sizings[0]
    if best.point is None:
        sentences, ending = [_none_will_do(service, sizings)], figures.early_ending(*service.tests)
    else:
        sentences, ending = [_most_users(service, best, best.point)], figures.early_ending(*best.point.tests)
    if ending:
        sentences.append(f"These are not the lengths asked for: {ending}.")
    if least := smallest(sizings):
        sentences.append(_need(service, least))
    return " ".join([*sentences, *_costs(service, best, scope)])


def _shortcoming(sizing: Sizing, point: Point) -> str:
    demand, users = sizing.demand, plural(point.users, "user")
    if not demand.is_fast_enough(point):
        return f"with {users}, each got {number(point.speed or 0)} tokens/s"
    ttft = f"TTFT was {duration(point.ttft_ms)}" if point.ttft_ms else "no TTFT was measured"
    return f"with {users}, {ttft}" if demand.ttft_ms else f"{users} waited in a queue, and {ttft}"


def remarks(sizing: Sizing) -> Iterator[str]:
    """What ends a curve's capacity, and the points that were passed over."""
    if sizing.next_point:
        yield _shortcoming(sizing, sizing.next_point)
    elif sizing.curve.ending:
        yield sizing.curve.ending
    lighter = [own for own in sizing.usable if own.users < sizing.users and not sizing.demand.is_met_by(own)]
    if lighter:
        yield f"a lighter point fell short: {_shortcoming(sizing, lighter[-1])}"
    if faulty := [point for point in sizing.curve.points if point.fault]:
        yield "left out: " + some([f"{plural(own.users, 'user')}, {own.fault}" for own in faulty], 3, "; ")
    if sizing.point and (ending := figures.early_ending(*sizing.point.tests)):
        yield ending


def queue_notes(service: Service, sizings: list[Sizing]) -> Iterator[str]:
    demand, best = sizings[0].demand, sizings[0]
    if demand.ttft_ms:
        return
    points = [point for sizing in sizings for point in sizing.usable if point.users > sizing.users]
    if any(point.queued and demand.is_fast_enough(point) for point in points):
        yield (
            "Users who wait in a queue keep a good speed once their answer starts. Such points do not count, "
            "unless --ttft MS says how long a wait will do."
        )
    is_lightest = best.point is not None and best.point is best.usable[0] and best.users > 1
    if service.is_outside and is_lightest and best.point and best.point.is_long_wait(best.point.ttft_ms or 0):
        yield "No lighter point shows whether a queue causes this long TTFT. Limit it with --ttft MS."


def lack_of_energy(service: Service, scope: str) -> str:
    runs = [run for test in service.tests for run in test.runs]
    if gap := next((run.metering.remark for run in runs if run.metering and run.metering.remark), ""):
        return f"The site's log does not give the energy of every point: {gap}."
    if service.is_outside:
        return (
            "The energy of outside servers is not known; a log of their power gives it, with --power-log CSV."
        )
    if scope:
        return f"Not every point has energy of the scope {scope}."
    return "No energy was measured; --power-log CSV adds a site's meters."
