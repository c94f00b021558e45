"""Many result files at once. One that cannot be used does not stop the others."""

import multiprocessing
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import TypeVar

from .errors import InputError, ResultError
from .result import Result, read

Source = Result | str | os.PathLike[str]
Sources = Source | Iterable[Source]
Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_SUFFIXES = (".h5", ".hdf5")
_FILES_FOR_A_PROCESS = 100  # fewer would not repay its start


def _found(sources: Sources, refused: list[ResultError]) -> Iterator[Result | Path]:
    for source in [sources] if isinstance(sources, Result | str | os.PathLike) else sources:
        if isinstance(source, Result):
            yield source
        elif os.path.isdir(source):
            files = sorted(path for path in Path(source).rglob("[!.]*") if path.suffix.lower() in _SUFFIXES)
            if not files:
                refused.append(ResultError(Path(source), "there are no .h5 files in this folder"))
            yield from files
        else:
            yield Path(source)


def each_usable(
    use: Callable[[Item], Outcome], items: Iterable[Item], refused: list[ResultError]
) -> list[Outcome]:
    outcomes = []
    for item in items:
        try:
            outcomes.append(use(item))
        except ResultError as error:
            refused.append(error.with_traceback(None))
    return outcomes


def load(source: Source) -> Result:
    return source if isinstance(source, Result) else read(source)


def _attempt(source: Source) -> Result | ResultError:
    try:
        return load(source)
    except ResultError as error:
        return error.with_traceback(None)


def _attempts(sources: list[Result | Path], cores: int) -> list[Result | ResultError]:
    # HDF5 has one lock for all threads, so it takes processes.
    workers = min(cores, sum(isinstance(own, Path) for own in sources) // _FILES_FOR_A_PROCESS)
    if workers < 2:
        return list(map(_attempt, sources))
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        return list(pool.map(_attempt, sources, chunksize=25))


def read_all(
    sources: Sources, most: int | None = None, cores: int = 1
) -> tuple[list[Result], list[ResultError]]:
    """The results in these files and folders, each once, and an error for each file that cannot be read."""
    refused: list[ResultError] = []
    distinct: dict[str, Result | Path] = {}
    for source in _found(sources, refused):
        distinct.setdefault(os.path.realpath(source.file if isinstance(source, Result) else source), source)
    if most is not None and len(distinct) > most:
        raise InputError(f"these are {len(distinct):,} files, and a page holds {most}; rank lists any number")
    attempts = _attempts(list(distinct.values()), cores)
    refused += [own for own in attempts if isinstance(own, ResultError)]
    return [own for own in attempts if isinstance(own, Result)], refused


def require_one_origin(results: list[Result]) -> None:
    """Simulated figures never stand beside measured ones."""
    simulated = [result for result in results if result.simulation]
    if 0 < len(simulated) < len(results):
        first = simulated[0]
        raise InputError(f"{first.file} is from {first.simulation}, so it cannot stand beside measurements")


def require_any(usable: list[Outcome], refused: list[ResultError]) -> None:
    if not usable:
        raise InputError(*(map(str, refused) if refused else ["no result files were given"]))
