"""trainwatch doctor"""

import click

from trainwatch.cli.options import examples, require_linux, write_report
from trainwatch.model import codec
from trainwatch.report.plain import as_lines


@click.command(epilog=examples("doctor", "doctor --format json"))
@click.option("--format", "form", type=click.Choice(["text", "json"]), default="text", show_default=True)
def doctor(form: str) -> int:
    """Check what can be seen here, and whether the machine is fit to train."""
    require_linux()
    from trainwatch.watch.doctor import examine

    checks, lines = examine(), []
    for check in checks:
        lines.append(
            f"{check.status.upper() if check.status == 'problem' else check.status:<8} {check.topic:<8} {check.text}"
        )
        lines += [f"{'':<17} {check.fix}"] * bool(check.fix)
    write_report(
        codec.encode_pretty({"checks": checks}).decode() if form == "json" else as_lines(lines), None, form == "text"
    )
    return int(any(each.status == "problem" for each in checks))
