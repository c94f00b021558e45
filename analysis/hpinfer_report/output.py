"""Writing a file so that it is whole or absent, and never takes the place of a measurement."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from .errors import InputError
from .hdf5 import is_hdf5


def check_replaceable(path: Path, inputs: Iterable[str] = ()) -> None:
    if os.path.isdir(path):
        raise InputError(f"{path}: this is a folder; name a file in it")
    if not os.path.isdir(path.parent):
        raise InputError(f"{path}: there is no folder {path.parent}")
    if os.path.isfile(path) and (is_hdf5(path) or os.path.realpath(path) in map(os.path.realpath, inputs)):
        raise InputError(f"{path}: this file holds measurements; choose another name for the output")


@contextmanager
def replacing(path: Path) -> Iterator[TextIO]:
    check_replaceable(path)
    in_place = os.path.exists(path) and not os.path.isfile(path)  # as /dev/stdout is
    target = Path(os.path.realpath(path))
    draft = path if in_place else target.with_name(f".hpinfer-report-{os.getpid()}.tmp")
    try:
        with draft.open("w", encoding="utf-8", errors="replace", newline="") as stream:
            yield stream
        if not in_place:
            draft.replace(target)
    except OSError as error:
        raise InputError(f"{path}: cannot write it: {error.strerror}") from None
    finally:
        if not in_place and os.path.exists(draft):
            draft.unlink()
