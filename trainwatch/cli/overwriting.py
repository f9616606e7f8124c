"""What `-o` may write over: an earlier report, and no other file of the user's."""

import os
import re
from pathlib import Path

from trainwatch.model.errors import TrainwatchError
from trainwatch.model.kinds import KINDS
from trainwatch.store.ownership import INCIDENT

HEAD_BYTES = 1000

_KINDS = "|".join(each.upper().replace("_", r"\\?_") for each in KINDS)
_REPORT = re.compile(
    rf"(?:{_KINDS})  |(?:##|-) (?:{_KINDS}): |(?:## )?No incidents?(?:\.| in | could be read)"  # text and Markdown
    r"|(?is:<!doctype html>.*<title>[^<]*trainwatch)"
    r'|\{\n  "(?:incidents": \[|progress": \{\n    "step":|format": \d+,\n  "kind":)'
)


def check_output(output: Path) -> None:
    """A slip such as `-o train.py` must not cost a script. A device or a pipe loses nothing."""
    try:
        if not os.path.isfile(output):
            return
        with open(output, "rb") as file:
            head = file.read(HEAD_BYTES).decode(errors="replace")
    except OSError as error:
        raise TrainwatchError(f"cannot read {output}: {error.strerror}", "Name another file with -o") from None
    real = Path(os.path.realpath(output))
    if real.parent.name == "incidents" and INCIDENT.includes(real):
        raise TrainwatchError(f"-o {output} would overwrite an incident", "Name another file")
    if head and not _REPORT.match(head):
        raise TrainwatchError(
            f"-o {output} would overwrite a file that is not a report of trainwatch's",
            "Name another, or delete it first",
        )
