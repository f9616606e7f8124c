"""Renders a report as one HTML page that needs no script, no font and no network.

cli/overwriting.py recognises an earlier report by the "trainwatch" in its title.
"""

from collections.abc import Sequence
from pathlib import Path

import jinja2
import markupsafe

from trainwatch.report import environment, headline, sections, time_split
from trainwatch.report.charts import figures
from trainwatch.report.document import Document, Limits, within
from trainwatch.report.plain import plain
from trainwatch.report.terminal import is_own_frame, variables_of

# The page must be small enough to attach to a mail and to open on a phone.
MAX_BYTES = 2 * 10**6
# The first of these that brings the page under MAX_BYTES is used.
LIMITS_TO_TRY = [
    Limits(chains=20, items=120, chars=4000),
    Limits(chains=10, items=40, chars=1000),
    Limits(chains=4, items=20, chars=400),
    Limits(chains=1, items=8, chars=200),
]


def render(documents: Sequence[Document]) -> str:
    template = _template()
    for limits in LIMITS_TO_TRY:
        page = template.render(documents=within(documents, limits))
        if len(page.encode()) < MAX_BYTES:
            break
    return page.lstrip()


def _template() -> jinja2.Template:
    jinja = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        # Markup is a subclass of str, and holds the page's own line ends, which must not be escaped.
        finalize=lambda value: plain(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    jinja.filters["prose"] = _prose
    jinja.globals |= {
        "sections": sections,
        "time_split": time_split,
        "headline": headline,
        "environment": environment,
        "figures": figures,
        "is_own_frame": is_own_frame,
        "variables_of": variables_of,
    }
    return jinja.get_template("page.html")


def _prose(text: str) -> markupsafe.Markup:
    """Returns the text as HTML, with each part in backticks as code."""
    has_paired_backticks = text.count("`") % 2 == 0
    pieces = plain(text).split("`") if has_paired_backticks else [plain(text)]
    code = markupsafe.Markup("<code>{}</code>")
    return markupsafe.Markup().join(code.format(piece) if index % 2 else piece for index, piece in enumerate(pieces))
