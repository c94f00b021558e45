"""Ranks, compares and draws the result files of hpinfer. docs/using/analysis.md describes this API."""

# Before the imports, since pages print it.
__version__ = "0.1.0"

from .certification import Certificate, certificate
from .comparison import Comparison, compare
from .curves.answer import Capacity, capacity
from .errors import AmbiguityError, InputError, ResultError
from .formats import render
from .page import Page, html
from .power.format import LogFormat
from .power.join import energy, join_power_log
from .power.log import PowerLog, read_power_log
from .publishing import publish, published
from .ranking import rank
from .report import Report
from .result import Result, read
from .speedup import scaling
from .tables import Table
from .tidy import export

__all__ = [
    "AmbiguityError",
    "Capacity",
    "Certificate",
    "Comparison",
    "InputError",
    "LogFormat",
    "Page",
    "PowerLog",
    "Report",
    "Result",
    "ResultError",
    "Table",
    "capacity",
    "certificate",
    "compare",
    "energy",
    "export",
    "html",
    "join_power_log",
    "publish",
    "published",
    "rank",
    "read",
    "read_power_log",
    "render",
    "scaling",
]
