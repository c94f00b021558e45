"""The test keys, from the executable's own table: `hpinfer list --keys` writes keys.json."""

import json
from dataclasses import dataclass
from importlib.resources import files

from .records import Record
from .text import plain


@dataclass(frozen=True)
class Key:
    name: str
    stored_as: str
    default: str
    only_in_server: bool
    only_for_delay: bool
    defines_work: bool
    label: str
    official_only_by_default: bool

    def value(self, settings: Record) -> str:
        """A range is stored as its lower end, with the upper end under a name of its own."""
        low, high = settings.get(self.stored_as), settings.get(self.upper_end)
        return plain(low) if high is None else f"{plain(low)}-{plain(high)}"

    @property
    def upper_end(self) -> str:
        return f"most_{self.stored_as}"

    def is_default(self, settings: Record) -> bool:
        """A file that lacks a key is older than the key."""
        return self.value(settings) in ("", self.default)


KEYS = tuple(Key(**row) for row in json.loads(files("hpinfer_report").joinpath("keys.json").read_bytes()))
