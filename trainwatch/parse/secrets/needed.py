"""Collects what the detectors read in a line, so that redaction can check that it changes none of it."""

import re

from trainwatch.ecosystem.errors import signal_in, signature_of
from trainwatch.parse.failures import report_in
from trainwatch.parse.metrics import MetricReader
from trainwatch.parse.prefixes import without_prefix
from trainwatch.parse.workload_changes import announced_in

_STRUCTURE = re.compile(
    r"Traceback \(most recent call last\)|Original Traceback|\w+ \(most recent call first\)|Fatal Python error: .*"
    r"|(?:Current t|T)hread 0x|Exception (?:in thread|ignored)|During handling of the above|Process \S+:$"
    r"|The above exception was the direct|Caught \w+ in DataLoader worker process|Root Cause \(first|Failures:"
    r"|^[\w.]+(?:Error|Exception|Exit|Interrupt)\b|exitcode +: \S+"
)
_ROW_OF_NUMBERS = re.compile(r"(?i)(?:[\s,;|]*(?:[-+]?\d[\d.e+/%-]*|nan|inf)(?![^\s,;|])){2,}[\s,;|]*")
_HEADER = re.compile(r"(?i)(?!.*(?:[:=]|(?<![\w@/-])\d)).*loss")


def read_in(line: str) -> tuple[object, ...]:
    """Returns a value that is equal for two lines only if they mean the same to the engine."""
    rank, text = without_prefix(line)
    report = report_in(text, rank)
    # A table's header and its rows mean something only together, so they have to stay exactly as they are.
    table = text if _HEADER.match(text) or _ROW_OF_NUMBERS.fullmatch(text) else ""
    return (
        rank,
        repr(MetricReader().read(line)),  # It is compared as text, since NaN differs from itself.
        table,
        announced_in(line),
        signature_of(text),
        signal_in(text),
        report and report.status,
        _STRUCTURE.findall(text),
    )
