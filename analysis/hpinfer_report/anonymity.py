"""Takes out of a text what would tell where a job ran, or with whose files."""

import re
from collections.abc import Iterable
from pathlib import PurePosixPath
from urllib.parse import urlsplit

from .result import Result
from .workload import trace_of

SERIAL_NUMBERS = ("device_serial", "nvlink_domain", "serial")  # columns of the ranks and of the ports
_SHORTEST_SERIAL = 4  # some boards give 0, which would match figures
_PATTERNS = {
    "URL": r"\b[a-z]+://\S+",
    "PATH": r"(?<![\w)\]])(?:-[IL])?(?:~|\.\.?)?/[^\s,;:)]+",
    "UUID": r"\b(?:GPU|MIG)-[0-9a-f]{8}-[0-9a-f-]+",
    "ADDRESS": r"(?<!version )\b\d{1,3}(?:\.\d{1,3}){3}\b",  # Cray's MPI has a version of that shape
    "HOSTS": r"[\w.-]+\[[\d,-]+\][\w.-]*",
}


def _hosts_in(urls: str) -> Iterable[str]:
    return (urlsplit(url.strip()).hostname or "" for url in urls.split(","))


class Anonymiser:
    """Hosts become node0, node1 and so on. A model's folder keeps its last name."""

    def __init__(self, result: Result) -> None:
        ranks = result.rank_info
        names = dict.fromkeys(ranks.texts("device_uuid"), "UUID")
        for table in (ranks, (result.stored / "health/ports").table()):
            serials = (serial for column in SERIAL_NUMBERS for serial in table.texts(column))
            names |= {serial: "SERIAL" for serial in serials if len(serial) >= _SHORTEST_SERIAL}
        for host, node in zip(ranks.texts("host"), ranks["node"].tolist(), strict=True):
            names |= dict.fromkeys((host, host.partition(".")[0]), f"node{node}")
        for run in result.runs:
            names |= dict.fromkeys(_hosts_in(run.settings.text("endpoint")), "SERVER")
            files = run.settings.text("inputs"), run.settings.text("labels"), trace_of(run.settings)
            names |= dict.fromkeys(files, "PATH")
            for model in (run.settings.text("model"), run.settings.text("served_model")):
                names[model] = PurePosixPath(model).name or "PATH"
        names.pop("", None)
        self._names = names
        known = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
        patterns = {"URL": _PATTERNS["URL"], "HOSTS": _PATTERNS["HOSTS"]}
        patterns |= {"known": rf"(?<![\w-])(?:{known or '(?!)'})(?![\w/-])"} | _PATTERNS
        self._pattern = re.compile("|".join(f"(?P<{name}>{own})" for name, own in patterns.items()))

    def __call__(self, text: str) -> str:
        def replacement(match: re.Match[str]) -> str:
            return self._names[match[0]] if match.lastgroup == "known" else str(match.lastgroup)

        return self._pattern.sub(replacement, text)
