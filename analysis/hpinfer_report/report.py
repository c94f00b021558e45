"""What the commands return."""

from dataclasses import dataclass, field

from .errors import ResultError
from .tables import Table
from .text_tables import as_text


@dataclass
class Report:
    tables: list[Table]
    notes: list[str] = field(default_factory=list)
    refused: list[ResultError] = field(default_factory=list)  # the files that were left out

    def __str__(self) -> str:
        return as_text(self.tables, self.notes)
