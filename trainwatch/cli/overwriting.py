"""Decides what `-o` may overwrite: an earlier report, but no other file of the user's."""

import os
import re
from pathlib import Path

from trainwatch.model.errors import TrainwatchError
from trainwatch.model.kinds import KINDS
from trainwatch.store.ownership import INCIDENT

# This much of an HTML report includes the start of its title. The other formats show themselves sooner.
HEAD_BYTES = 1000

# Markdown may have a backslash before an underscore.
_KINDS = "|".join(kind.upper().replace("_", r"\\?_") for kind in KINDS)
_VERDICT = rf"(?:(?:{_KINDS})(?: \(\w+\))?(?:, )?)+(?: and \d+ more| incident)?|No incidents|No incident could be read"
# These match how a report begins. Reports from earlier releases must match too, so a pattern is never removed.
_REPORT_STARTS = {
    "text": rf"(?:{_KINDS})  ",
    "Markdown": rf"(?:##|-) (?:{_KINDS}): ",
    "text or Markdown with no incident": r"(?:## )?No incidents?(?:\.| in | could be read)",
    "text or Markdown with a headline": rf"(?:## |- )?(?:{_VERDICT}) in ",
    "comparison": r'COMPARISON  |## Comparison: |\{\n  "format": \d+,\n  "verdict":',
    "HTML": r"(?is:<!doctype html>.*<title>[^<]*trainwatch)",
    "JSON": r'\{\n  "(?:incidents": \[|progress": \{\n    "step":|format": \d+,\n  "kind":)',
}


def check_output(output: Path) -> None:
    """Raises if writing to `output` would destroy data, as a slip such as `-o train.py` would."""
    try:
        # A new file, a device or a pipe has nothing to lose.
        if not os.path.isfile(output):
            return
        with open(output, "rb") as file:
            head = file.read(HEAD_BYTES).decode(errors="replace")
    except OSError as error:
        raise TrainwatchError(f"cannot read {output}: {error.strerror}", "Name another file with -o") from None
    target = Path(os.path.realpath(output))
    if target.parent.name == "incidents" and INCIDENT.includes(target):
        raise TrainwatchError(f"-o {output} would overwrite an incident", "Name another file")
    if head and not _starts_like_a_report(head):
        hint = "Name another file, or delete this one first"
        raise TrainwatchError(f"-o {output} would overwrite a file that is not a trainwatch report", hint)


def _starts_like_a_report(head: str) -> bool:
    return any(re.match(pattern, head) for pattern in _REPORT_STARTS.values())
