"""The tests of a job as its plan lists them."""

import re
from collections import defaultdict
from dataclasses import dataclass

from ..keys import KEYS
from ..result import Result

# A value may hold spaces, so only the name of a key starts a new setting.
_NEXT_SETTING = re.compile(rf" (?=(?:{'|'.join(key.name for key in KEYS)})=)")
_DEFAULTS_OF_WORK = {
    key.name: key.default for key in KEYS if key.defines_work or key.name in ("backend", "batch")
}


@dataclass(frozen=True)
class Work:
    """What a test does, however long it takes."""

    name: str
    settings: frozenset[tuple[str, str]]

    @property
    def is_of_the_network(self) -> bool:
        return ("probe", "links") in self.settings or ("probe", "collectives") in self.settings


def read_plan(result: Result) -> list[dict[str, str]]:
    """Each test's settings, by their keys in a deck."""
    lines = (_NEXT_SETTING.split(line) for line in result.stored.texts("plan"))
    return [dict(setting.partition("=")[::2] for setting in settings) for settings in lines]


def name_of(test: dict[str, str]) -> str:
    return f"the probe {test['probe']}" if "probe" in test else f"the model {test.get('model', '')}"


def seconds_by_work(plan: list[dict[str, str]]) -> dict[Work, float]:
    seconds: dict[Work, float] = defaultdict(float)
    for test in plan:
        settings = {(key, value) for key, value in test.items() if _DEFAULTS_OF_WORK.get(key, value) != value}
        if test.get("scenario") == "users":
            settings.add(("concurrency", test.get("concurrency", "")))
        work = Work(name_of(test), frozenset(settings))
        seconds[work] += float(test.get("duration", 0)) * int(test.get("repeat", 1))
    return dict(seconds)
