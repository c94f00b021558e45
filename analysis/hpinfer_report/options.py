"""The command line."""

import argparse
from pathlib import Path
from typing import NoReturn

from . import __version__
from .errors import InputError
from .formats import FORMATS
from .page import PLOT_FORMATS
from .ranking import ORDERS
from .tidy import TABLES

_EPILOG = """examples:
  hpinfer-report html result.h5 -o report.html
  hpinfer-report certificate acceptance.h5 -o certificate.html
  hpinfer-report capacity curve.h5 --tokens-per-s 30 --ttft 2000 --users 5000
  hpinfer-report rank results/ --by energy
  hpinfer-report rank results/ --by rspan
  hpinfer-report rank results/ --test resnet50,offline
  hpinfer-report rank result.h5 --published
  hpinfer-report publish result.h5 -o to-share.h5
  hpinfer-report compare before.h5 after.h5
  hpinfer-report energy result.h5 --power-log pdu.csv
  hpinfer-report tokenize prompts.txt --tokenizer google-bert/bert-base-uncased -o ids.jsonl

exit status: 0 done; 1 a regression, or a file was left out; 2 bad input"""
_SELECTOR = "words between commas that a test must fit, as in resnet50,server or bert-large,local,batch=32"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see {self.prog} --help")


def _percent(text: str) -> float:
    try:
        return float(text.removesuffix("%"))
    except ValueError:
        raise argparse.ArgumentTypeError(f"'{text}' is no percentage, such as 5 or 2.5") from None


def _sizes(text: str) -> list[int]:
    words = [word.strip() for word in text.split(",")]
    if not all(word.isdecimal() and 0 < int(word) <= 10**7 for word in words):
        raise argparse.ArgumentTypeError(f"'{text}' is no list of up to 10 million ranks, such as 64,256")
    return list(map(int, words))


def _token_count(text: str) -> int:
    if not (text.isdecimal() and 0 < int(text) <= 2**20):
        raise argparse.ArgumentTypeError(f"'{text}' is no count from 1 to {2**20}, such as 384")
    return int(text)


def _add_files(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="result files, or folders of them")


def _add_published(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--published", action="store_true", help="add the results that come with hpinfer")


def _add_server_gpus(parser: argparse.ArgumentParser) -> None:
    purpose = "the GPUs behind outside servers, where a file does not state them"
    parser.add_argument("--server-gpus", type=int, metavar="N", help=purpose)


def _add_demand(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    speed = "the speed that each user must get, as 1000 / p90 TPOT"
    add("--tokens-per-s", type=float, required=True, metavar="X", help=speed)
    add(
        "--ttft", type=float, metavar="MS", help="the longest p90 time to the first token [any, but no queue]"
    )
    add("--users", type=int, metavar="N", help="also give the GPUs that so many users need")
    add("--gpu-hour-price", type=float, metavar="P", help="gives the GPUs' cost of a million output tokens")
    add("--kwh-price", type=float, metavar="P", help="gives the energy's cost of a million output tokens")


def _add_table_output(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="write here, not to the terminal")
    parser.add_argument("--format", choices=FORMATS, help="[by the suffix of -o, else text]")


def _add_power_log(parser: argparse.ArgumentParser, required: bool = False) -> None:
    add = parser.add_argument_group("a site's own meters").add_argument
    add("--power-log", metavar="CSV", required=required, help="PDU or IPMI readings: the scope site-log")
    add("--power-zone", metavar="ZONE", help="of times without one: UTC, +01:00, Europe/Berlin")
    add("--power-dates", choices=("dmy", "mdy", "ymd"), help="the order in a date such as 01/02/2026")
    add("--power-decimal", choices=("point", "comma"), help="the decimal mark, where 1.234 is in doubt")
    add("--power-unit", metavar="UNIT", help="of readings without one: W, kW, or for a counter J, Wh, kWh")
    add("--power-column", metavar="NAMES", help="the columns to add up, between commas; * matches anything")
    add("--power-meter-column", metavar="NAME", help="the column that names each row's meter, or none")
    add("--power-meter", metavar="NAMES", help="the meters in that column to add up")
    add("--power-encoding", metavar="NAME", help="[utf-8]")
    gap = "the most seconds between two readings [3 usual intervals]"
    add("--power-max-gap", dest="power_max_gap_s", type=float, metavar="S", help=gap)


def parser() -> argparse.ArgumentParser:
    top = _Parser(
        prog="hpinfer-report",
        description="Ranks, compares and draws the result files of hpinfer. It never changes them.",
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    top.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    top.set_defaults(power_log=None)
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}.")

    rank = command("rank", "a list of systems, by their score or by one workload")
    rank.add_argument("files", nargs="*", metavar="FILE", help="result files, or folders of them")
    _add_published(rank)
    rank.add_argument("--by", choices=ORDERS, default="performance", help="[performance]")
    rank.add_argument("--test", metavar="WORDS", help=f"rank on one workload: {_SELECTOR}")
    rank.add_argument("--scope", default="", help="of energy, such as gpu-board, node or site-log")
    _add_table_output(rank)
    _add_power_log(rank)

    compare = command("compare", "what changed in the figures and in the system")
    compare.add_argument("before", metavar="BEFORE")
    compare.add_argument("after", metavar="AFTER")
    loss = "a loss beyond both this and the noise is a regression [5]"
    compare.add_argument("--threshold", type=_percent, default=5.0, metavar="PERCENT", help=loss)
    _add_table_output(compare)
    _add_power_log(compare)

    scaling = command("scaling", "speed-up and efficiency over the number of ranks")
    _add_files(scaling)
    sizes = "sizes to project to, between commas [2 and 4 times the largest]"
    scaling.add_argument("--project", type=_sizes, metavar="RANKS", help=sizes)
    _add_table_output(scaling)

    capacity = command(
        "capacity", "how many users a system serves at a speed, on how many GPUs, at what cost"
    )
    _add_files(capacity)
    _add_demand(capacity)
    _add_server_gpus(capacity)
    capacity.add_argument("--test", metavar="WORDS", help=f"use only some tests: {_SELECTOR}")
    capacity.add_argument("--scope", default="", help="of energy [site-log with a log, else the runs' own]")
    _add_table_output(capacity)
    _add_power_log(capacity)

    html = command("html", "one self-contained page with the verdict, plots and method")
    _add_files(html)
    _add_published(html)
    html.add_argument("-o", "--output", type=Path, required=True, metavar="PAGE")
    html.add_argument("--test", metavar="WORDS", help=f"draw only some tests: {_SELECTOR}")
    html.add_argument("--plots", type=Path, metavar="FOLDER", help="also save each plot in this folder")
    html.add_argument("--plot-format", choices=PLOT_FORMATS, help="of those plots [both]")
    _add_server_gpus(html)
    _add_power_log(html)

    add = command("certificate", "the acceptance document, to print and sign").add_argument
    add("first", metavar="FILE", help="the result of an acceptance test")
    add("files", nargs="*", default=[], metavar="LATER", help="results after a repair, or folders of them")
    add("-o", "--output", type=Path, required=True, metavar="PAGE")

    energy = command("energy", "each run's energy from a site's power log, and the log's gaps")
    _add_files(energy)
    _add_table_output(energy)
    _add_power_log(energy, required=True)

    export = command("export", "tidy CSV for pandas or a spreadsheet")
    _add_files(export)
    tables = f"{', '.join(TABLES)} [runs]"
    export.add_argument("--table", choices=TABLES, default="runs", metavar="NAME", help=tables)
    export.add_argument("-o", "--output", type=Path, metavar="FILE", help="write here, not to the terminal")
    _add_power_log(export)

    publish = command("publish", "a small copy to share, without host names, paths or serial numbers")
    publish.add_argument("files", nargs=1, metavar="FILE", help="a result file")
    publish.add_argument("-o", "--output", type=Path, required=True, metavar="OUT.h5")

    add = command("tokenize", "text as JSON Lines of token ids, for hpinfer run --inputs").add_argument
    add("text", type=Path, metavar="FILE", help="a sample on each line: plain text, or JSON in a .jsonl file")
    model = "a Hugging Face folder, its tokenizer.json, or a model ID"
    add("--tokenizer", "--model", required=True, metavar="MODEL", help=model)
    add("--field", metavar="NAME", help="read JSON Lines, with the text under this key [text or prompt]")
    add("--max-tokens", type=_token_count, metavar="N", help="cut longer samples to this many tokens")
    plain = "leave out [CLS], <s> and the like, as for text that has them already"
    add("--no-special-tokens", dest="special_tokens", action="store_false", help=plain)
    add("-o", "--output", type=Path, metavar="FILE", help="write here, not to the terminal")
    return top
