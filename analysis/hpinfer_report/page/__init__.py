"""One self-contained HTML page for one result or several."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from ..curves.services import check_server_gpus
from ..errors import InputError, ResultError
from ..files import Sources, each_usable, read_all, require_any, require_one_origin
from ..hdf5 import check_readable
from ..output import replacing
from ..result import Result
from ..score import checked_score
from ..subjects import Subject
from ..workload import selects

if TYPE_CHECKING:
    from ..plots.canvas import Plot

PLOT_FORMATS = ("svg", "png")
MOST_FILES = 16


@dataclass(frozen=True)
class Page:
    text: str
    plots: "list[Plot]"
    refused: list[ResultError]  # the files that were left out

    def save(self, file: str | PathLike[str]) -> None:
        with replacing(Path(file)) as stream:
            stream.write(self.text)

    def save_plots(self, folder: str | PathLike[str], formats: Sequence[str] = PLOT_FORMATS) -> list[Path]:
        files = {Path(folder, f"{plot.name}.{form}"): plot for plot in self.plots for form in formats}
        try:
            Path(folder).mkdir(parents=True, exist_ok=True)
            for file, plot in files.items():
                file.write_bytes(plot.picture(file.suffix[1:]))
        except OSError as error:
            raise InputError(f"{folder}: cannot save plots there: {error.strerror}") from None
        return list(files)


def _sound(result: Result) -> Result:
    checked_score(result)
    check_readable(result.file)
    return result


def html(sources: Sources, test: str | None = None, server_gpus: int | None = None) -> Page:
    """`test` chooses the tests to draw, as it does for `rank`. The verdicts always cover all."""
    readable, refused = read_all(sources, MOST_FILES)
    results = each_usable(_sound, readable, refused)
    require_any(results, refused)
    require_one_origin(results)
    check_server_gpus(server_gpus, results)
    subjects = [
        Subject(result, tests, index, len(results) == 1)
        for index, result in enumerate(results)
        for tests in [tuple(own for own in result.tests if test is None or selects(test, own.settings))]
    ]
    if test is not None and not any(subject.tests for subject in subjects):
        raise InputError(*map(str, refused), f"no file has a test that fits --test {test}")
    from .sections import compose  # Matplotlib takes a second to load, which the other commands are spared

    return Page(*compose(subjects, refused, test, server_gpus), refused)
