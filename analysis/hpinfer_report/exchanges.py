"""What the ranks of a split model send each other in the mean step."""

from dataclasses import dataclass

from .records import mean_of
from .result import Test

EXCHANGE_PARTS = ("waiting", "latency", "wire")
_NAMES = {"receive": "hand-over in", "send": "hand-over out"}
_USEFUL_OF_THE_SENT = ("combine", "send")


@dataclass(frozen=True)
class Exchange:
    """One kind of exchange in one kind of step, as the mean over the ranks that take part."""

    step: str
    name: str
    count: float
    times_ms: dict[str, float]  # by part
    wire_bytes: float  # in the direction that the useful bytes are a part of
    useful_bytes: float
    link_bytes_per_s: float | None


def exchanges_of(test: Test) -> list[Exchange]:
    table = (test.runs[-1].stored / "exchanges").table()
    found = []
    for step in ("prefill", "decode"):
        of_step = table.named("kind", step)
        for name in dict.fromkeys(of_step.texts("exchange")):
            rows = of_step.named("exchange", name)
            exchange = Exchange(
                step=step,
                name=_NAMES.get(name, name),
                count=mean_of(rows["count"]) or 0,
                times_ms={part: mean_of(rows[f"{part}_ms"]) or 0 for part in EXCHANGE_PARTS},
                wire_bytes=mean_of(rows["sent_bytes" if name in _USEFUL_OF_THE_SENT else "received_bytes"])
                or 0,
                useful_bytes=mean_of(rows["useful_bytes"]) or 0,
                link_bytes_per_s=mean_of(rows["link_bytes_per_s"]) or None,
            )
            found.append(exchange)
    return found
