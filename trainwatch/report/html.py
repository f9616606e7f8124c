"""A report as one page that needs nothing else: no script, no font and no request."""

from pathlib import Path

import jinja2
import markupsafe

from trainwatch.model.incident import Incident
from trainwatch.report import document as parts
from trainwatch.report.charts import figures_of
from trainwatch.report.document import Document, Limits
from trainwatch.report.plain import plain
from trainwatch.report.terminal import values_of

MAX_BYTES = 2 * 10**6
EVER_SHORTER = [Limits(20, 120, 4000), Limits(10, 40, 1000), Limits(4, 20, 400), Limits(1, 8, 200)]


def render(document: Document) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        finalize=lambda value: plain(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["prose"] = _prose
    environment.globals |= {"parts": parts, "figures_of": figures_of, "values_of": values_of}
    environment.globals["seen_by"] = _seen_by
    for limits in EVER_SHORTER:
        page = environment.get_template("page.html").render(document=parts.within(document, limits))
        if len(page.encode()) < MAX_BYTES:
            break
    return page.lstrip()


def _prose(text: str) -> markupsafe.Markup:
    """With what stands in backticks as code."""
    pieces = plain(text).split("`") if text.count("`") % 2 == 0 else [plain(text)]
    code = markupsafe.Markup("<code>{}</code>")
    return markupsafe.Markup().join(code.format(each) if index % 2 else each for index, each in enumerate(pieces))


def _seen_by(watcher: str, incidents: list[Incident]) -> list[Incident]:
    """Another watcher's have another clock."""
    return [each for each in incidents if (each.job.watcher if each.job else "") == watcher]
