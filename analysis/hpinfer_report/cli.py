"""The command: each of its parts is one call of the API, and what to print where."""

import io
import os
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import fields
from typing import TextIO

from .certification import certificate
from .comparison import compare
from .curves.answer import capacity
from .errors import AmbiguityError, InputError
from .files import Source, read_all, require_any
from .formats import render, write_csv
from .options import parser
from .output import check_replaceable, replacing
from .page import MOST_FILES, PLOT_FORMATS, html
from .power.format import LogFormat
from .power.join import energy, join_all, join_power_log, power_remarks
from .power.log import PowerLog, read_power_log
from .publishing import publish, published
from .ranking import rank
from .report import Report
from .result import Result
from .speedup import scaling
from .text import plural, printable, some
from .tidy import stream
from .tokenizing import load_tokenizer, read_samples, write_token_ids

_SUFFIXES = {".csv": "csv", ".json": "json", ".md": "markdown", ".html": "html", ".htm": "html"}
_MOST_REMARKS = 20
_MOST_CORES = 4  # it often runs on a login node


def _silence(stream: TextIO) -> None:
    """Python's last flush must not fail again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _remark(line: str) -> None:
    try:
        print(line, file=sys.stderr, flush=True)
    except OSError:  # a full disk under the log is no reason to give up the output
        _silence(sys.stderr)


def _say(lines: Iterable[object]) -> None:
    for line in lines:
        _remark(f"hpinfer-report: {printable(str(line))}")


def _power_log(options: Namespace) -> PowerLog | None:
    """At a terminal it asks what the log leaves open. Elsewhere the error names the option to give."""
    given = {own.name: getattr(options, f"power_{own.name}", None) for own in fields(LogFormat)}
    stated = {name: value for name, value in given.items() if value is not None}
    if options.power_log is None:
        if stated:
            raise InputError("the --power options describe a log; name it with --power-log")
        return None
    while True:
        try:
            return read_power_log(options.power_log, LogFormat(**stated))
        except AmbiguityError as doubt:
            if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
                raise
            _say([doubt.problem])
            print(f"{doubt.flag} ({printable(doubt.answers)}): ", end="", file=sys.stderr, flush=True)
            if not (answer := sys.stdin.readline().strip()):
                raise
            stated[doubt.option] = answer


def _say_what_the_log_lacks(results: Sequence[Result]) -> None:
    remarks = power_remarks(results)
    _say(remarks[:_MOST_REMARKS])
    if len(remarks) > _MOST_REMARKS:
        _say([f"and {len(remarks) - _MOST_REMARKS:,} more, which hpinfer-report energy lists"])


def _sources(options: Namespace) -> tuple[Sequence[Source], bool]:
    """The files, with the power log joined to them, and whether any was left out on the way."""
    if (log := _power_log(options)) is None:
        return options.files, False
    results, refused = join_all(options.files, log)
    _say(refused)
    _say_what_the_log_lacks(results)
    return results, bool(refused)


def _destination(options: Namespace) -> AbstractContextManager[TextIO]:
    return replacing(options.output) if options.output else nullcontext(sys.stdout)


def _emit(report: Report, options: Namespace) -> bool:
    form = options.format or _SUFFIXES.get(options.output.suffix.lower() if options.output else "", "text")
    _say(report.refused)
    with _destination(options) as out:
        out.write(render(report, form))
    if form == "csv":  # which has no place for them
        _say(f"{table.title}: {table.summary}" for table in report.tables if table.summary)
        _say(dict.fromkeys([*(note for table in report.tables for note in table.notes), *report.notes]))
    return bool(report.refused)


def _rank(options: Namespace) -> bool:
    sources, lost = _sources(options)
    shipped = published() if options.published else []
    cores = min(os.cpu_count() or 1, _MOST_CORES)
    return _emit(rank([*sources, *shipped], options.by, options.test, options.scope, cores), options) or lost


def _compare(options: Namespace) -> bool:
    both: Sequence[Source] = [options.before, options.after]
    if log := _power_log(options):
        both = joined = [join_power_log(source, log) for source in both]
        _say_what_the_log_lacks(joined)
    comparison = compare(both[0], both[1], options.threshold)
    _emit(comparison, options)
    return bool(comparison.regressions)


def _scaling(options: Namespace) -> bool:
    return _emit(scaling(options.files, options.project), options)


def _capacity(options: Namespace) -> bool:
    sources, lost = _sources(options)
    answer = capacity(
        sources,
        options.tokens_per_s,
        options.ttft,
        options.users,
        gpu_hour_price=options.gpu_hour_price,
        kwh_price=options.kwh_price,
        server_gpus=options.server_gpus,
        test=options.test,
        scope=options.scope,
    )
    return _emit(answer, options) or lost


def _score_classes(result: Result) -> set[tuple[str, str]]:
    of_rserve = {("Rserve", result.score_class)} if result.score and not result.has_only_rspan else set()
    return of_rserve | ({("Rspan", result.span.text("class"))} if result.span else set())


def _published_peers(sources: Sequence[Source]) -> list[Result]:
    """The fastest of those in the classes of these results, as many as the page has room for."""
    own, _ = read_all(sources, MOST_FILES)
    classes = {kind for result in own for kind in _score_classes(result)}
    peers = [peer for peer in read_all(published())[0] if not classes or classes & _score_classes(peer)]
    if not peers:
        _say(["no published result is of the same class yet"])
    peers.sort(
        key=lambda peer: [-(peer.score.number(f"{own}_tflop_per_s") or 0) for own in ("rserve", "rspan")]
    )
    return peers[: MOST_FILES - len(own)]


def _html(options: Namespace) -> bool:
    if options.plot_format and not options.plots:
        raise InputError("--plot-format needs --plots FOLDER")
    sources, lost = _sources(options)
    peers = _published_peers(sources) if options.published else []
    page = html([*sources, *peers], options.test, options.server_gpus)
    _say(page.refused)
    page.save(options.output)
    _remark(f"Report in {printable(str(options.output))}")
    if options.plots:
        files = page.save_plots(options.plots, [options.plot_format] if options.plot_format else PLOT_FORMATS)
        _remark(f"{plural(len(files), 'picture')} in {printable(str(options.plots))}")
    return bool(page.refused) or lost


def _certificate(options: Namespace) -> bool:
    document = certificate(options.first, options.files)
    document.save(options.output)
    _remark(printable(document.sentence))
    _remark(f"Certificate in {printable(str(options.output))}")
    return False


def _energy(options: Namespace) -> bool:
    log = _power_log(options)
    assert log is not None
    return _emit(energy(options.files, log), options)


def _export(options: Namespace) -> bool:
    sources, lost = _sources(options)
    results, refused = read_all(sources)
    require_any(results, refused)
    _say([*refused, *(f"{result.file} is a {result.shortfall}" for result in results if result.shortfall)])
    keys, rows = stream(results, options.table)
    with _destination(options) as out:
        write_csv(out, keys, rows)
    return bool(refused) or lost


def _publish(options: Namespace) -> bool:
    publish(options.files[0], options.output)
    _remark(f"Copy in {printable(str(options.output))}")
    return False


def _tokenize(options: Namespace) -> bool:
    samples = read_samples(options.text, options.field)
    tokenizer = load_tokenizer(options.tokenizer, options.max_tokens, options.special_tokens)
    with _destination(options) as out:
        tally = write_token_ids(out, samples, tokenizer, options.special_tokens)
    _say([tally])
    if dropped := sorted({key for sample in samples for key in sample.dropped}):
        _say([f"warning: these keys are not carried over, whatever they would change: {some(dropped, 20)}"])
    return False


def _check_output(options: Namespace) -> None:
    if "text" in options:
        if os.path.isfile(options.output) and options.output.resolve() == options.text.resolve():
            raise InputError(f"{options.output}: this is the text itself; choose another name for the output")
        check_replaceable(options.output)
    else:
        inputs = options.files if "files" in options else [options.before, options.after]
        check_replaceable(options.output, [*inputs, options.power_log or ""])


# Each returns whether something was amiss.
_COMMANDS: dict[str, Callable[[Namespace], bool]] = {
    "rank": _rank,
    "compare": _compare,
    "scaling": _scaling,
    "capacity": _capacity,
    "html": _html,
    "certificate": _certificate,
    "energy": _energy,
    "export": _export,
    "publish": _publish,
    "tokenize": _tokenize,
}


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    try:
        options = parser().parse_args(arguments)
        if options.output:
            _check_output(options)
        amiss = _COMMANDS[options.command](options)
        sys.stdout.flush()
    except InputError as error:
        _say(error.lines())
        return 2
    except BrokenPipeError:
        _silence(sys.stdout)  # the reader has seen enough
        return 141
    except OSError as error:
        _say([error])
        with suppress(OSError):
            _silence(sys.stdout)
        return 2
    except KeyboardInterrupt:
        return 130
    return int(amiss)
