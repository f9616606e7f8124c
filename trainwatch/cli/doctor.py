"""Defines `trainwatch doctor`."""

import click

from trainwatch.cli.options import emit, examples, require_linux, text_or_json_option
from trainwatch.model import codec
from trainwatch.model.checkup import Check
from trainwatch.report.plain import as_lines
from trainwatch.report.table import table


@click.command(
    short_help="Check that this machine is ready for training.", epilog=examples("doctor", "doctor --format json")
)
@text_or_json_option
def doctor(form: str) -> int:
    """Check that this machine is ready for training, and that trainwatch can take stack dumps and read the GPUs.

    The exit status is 1 if there is a problem.
    """
    require_linux()
    from trainwatch.watch.doctor import examine

    checks = examine()
    if form == "json":
        emit(codec.encode_pretty({"checks": checks}).decode())
    else:
        emit(_as_text(checks), is_prose=True)
    return 1 if any(check.status == "problem" for check in checks) else 0


def _as_text(checks: list[Check]) -> str:
    rows: list[tuple[str, str, str]] = []
    for check in checks:
        status = "PROBLEM" if check.status == "problem" else check.status
        rows.append((status, check.topic, check.text))
        if check.fix:
            rows.append(("", "", check.fix))
    return as_lines(table(rows))
