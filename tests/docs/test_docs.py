"""Checks that the docs agree with the code, and that their links lead somewhere."""

import functools
import re
import runpy
import shutil
from pathlib import Path
from urllib.parse import unquote, urlsplit

import click
import pytest
from markdown_it import MarkdownIt

from trainwatch.cli.main import COMMANDS, trainwatch
from trainwatch.model.kinds import KINDS

ROOT = Path(__file__).resolve().parents[2]
PAGES = sorted(
    page
    for pattern in ("*.md", "docs/**/*.md", "examples/README.md", "tests/*/README.md")
    for page in ROOT.glob(pattern)
)


@pytest.fixture(scope="module")
def outdated_files():
    return runpy.run_path(str(ROOT / "scripts/docs"))["outdated_files"]


def read(page):
    return page.read_text(encoding="utf-8")


@functools.cache
def tokens_of(page):
    return MarkdownIt("commonmark").enable("table").parse(read(page))


def links_of(page):
    spans = [span for token in tokens_of(page) for span in token.children or []]
    return [span.attrGet("href") or span.attrGet("src") for span in spans if span.type in ("link_open", "image")]


def anchors_of(page):
    """Returns the anchors of the page's headings: in lower case, without punctuation, and with hyphens for spaces."""
    tokens = tokens_of(page)
    headings = [tokens[index + 1] for index, token in enumerate(tokens) if token.type == "heading_open"]
    titles = ["".join(span.content for span in heading.children) for heading in headings]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def resolves(link, page):
    url = urlsplit(link)
    if url.scheme:
        return True
    target = (page.parent / unquote(url.path)).resolve() if url.path else page
    return target.exists() and (not url.fragment or url.fragment in anchors_of(target))


def test_the_generated_parts_are_up_to_date(outdated_files):
    assert list(outdated_files(ROOT)) == [], "Run scripts/docs"


def test_a_stale_block_is_rewritten_and_the_text_around_it_is_kept(outdated_files, tmp_path):
    shutil.copytree(ROOT / "configs", tmp_path / "configs")
    page = tmp_path / "README.md"
    page.write_text("before\n<!-- generated: settings -->\nstale\n<!-- end generated -->\nafter\n")
    text = outdated_files(tmp_path)[page]
    assert text.startswith("before\n") and text.endswith("\nafter\n")
    assert "| `stall.after` | 60s | 5s |" in text and "stale" not in text
    page.write_text(text, encoding="utf-8")
    assert page not in outdated_files(tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_relative_link_and_anchor_resolves(page):
    assert [link for link in links_of(page) if not resolves(link, page)] == []


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_has_a_page_with_a_real_incident_and_a_row_for_each_cause(kind):
    text = read(ROOT / f"docs/kinds/{kind}.md")
    assert re.search(rf"<!-- generated: incident \S+ {kind} -->", text)
    assert [cause for cause in KINDS[kind].causes if f"\n| `{cause}` |" not in text] == []


@pytest.mark.parametrize("name", COMMANDS)
def test_the_reference_has_each_command_and_all_of_its_flags(name):
    reference = read(ROOT / "docs/reference/commands.md")
    assert f"\n## {name}\n" in reference
    context = click.Context(trainwatch, **trainwatch.context_settings)
    parameters = [*trainwatch.get_params(context), *trainwatch.get_command(context, name).params]
    flags = {flag for parameter in parameters if isinstance(parameter, click.Option) for flag in parameter.opts}
    assert flags - set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", reference)) == set()
