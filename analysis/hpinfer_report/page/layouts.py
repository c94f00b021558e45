"""Tables on models that are split over ranks."""

from .. import figures
from ..exchanges import EXCHANGE_PARTS, exchanges_of
from ..span import group_nodes
from ..subjects import Subject
from ..tables import Column, Row, Table

_MOST_ROWS = 60


def _percent(part: float | None, whole: float | None = 1) -> float | None:
    return 100 * part / whole if part is not None and whole else None


def split_models(subject: Subject) -> Table:
    rows: list[Row] = []
    for test in subject.tests:
        if test.layout.ranks > 1:
            sent = figures.fact(test, "exchanged_bytes")
            row: Row = {
                "test": test.name,
                "layout": test.layout.short,
                "nodes": group_nodes(test),
            }
            row["sent_gb"] = None if sent is None else sent / 1e9
            row["useful_percent"] = _percent(figures.fact(test, "useful_bytes"), sent)
            row["imbalance"] = figures.fact(test, "expert_imbalance")
            row["idle_percent"] = _percent(figures.fact(test, "pipeline_idle_share"))
            rows.append(row)
    columns = [
        Column("test", "Test"),
        Column("layout", "Layout"),
        Column("nodes", "Experts span", "nodes"),
        Column("sent_gb", "On the wire", "GB"),
        Column("useful_percent", "Useful", "%"),
        Column("imbalance", "Expert imbalance"),
        Column("idle_percent", "Pipeline idle", "%"),
    ]
    return Table(subject.mark("Split models"), columns, rows).first(_MOST_ROWS, "export has all")


def step_exchanges(subject: Subject) -> Table:
    rows: list[Row] = [
        {
            "test": str(test.index + 1),
            "step": own.step,
            "exchange": own.name,
            "count": round(own.count),
            **{f"{part}_ms": time_ms for part, time_ms in own.times_ms.items()},
            "wire_kb": own.wire_bytes / 1e3,
            "useful_percent": _percent(own.useful_bytes, own.wire_bytes),
            "link_gb_per_s": own.link_bytes_per_s and own.link_bytes_per_s / 1e9,
        }
        for test in subject.tests
        for own in exchanges_of(test)
    ]
    columns = [
        *(Column(key, key.capitalize()) for key in ("test", "step", "exchange", "count")),
        *(Column(f"{part}_ms", part.capitalize(), "ms") for part in EXCHANGE_PARTS),
        Column("wire_kb", "On the wire", "kB"),
        Column("useful_percent", "Useful", "%"),
        Column("link_gb_per_s", "Link", "GB/s"),
    ]
    table = Table(subject.mark("Exchanges in the mean rank's step"), columns, rows)
    return table.first(_MOST_ROWS, "export --table exchanges has all")
