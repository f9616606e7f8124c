"""Lays out the HTML of a healthy run and of each kind of incident in Chromium."""

import html
import json
import os
import re
import shutil
import subprocess
from typing import get_args

import pytest
from msgspec.structs import replace
from support import DEADLINE_S, TESTS

from trainwatch.engine.engine import Engine
from trainwatch.model.kinds import Kind
from trainwatch.report import html as html_report
from trainwatch.report.document import Document, chains_in
from trainwatch.store.recording import read_recording, recordings_of
from trainwatch.watch.replay import published, recorded_settings

RECORDINGS = """healthy-ddp-two-ranks ranks-uneven-batches weak-power-supply gpu-memory-creeps nan-depth-hole
    intent-bert eval-logits-concatenated-on-card learn-graph-cut episode-logs-left-open test-phase-on-cpu""".split()
# Headless Chromium has a minimum window width, and a frame has none.
MEASURE = """document.body.textContent = JSON.stringify([...document.querySelectorAll('iframe')].map(frame => {
    const page = frame.contentDocument, box = element => element.getBoundingClientRect();
    const labels = [...page.querySelectorAll('.axis > *, .scale > *')].map(box);
    const touch = (a, b) => a !== b && a.left < b.right && b.left < a.right
        && a.top + 4 < b.bottom && b.top + 4 < a.bottom;
    return {
        beyond: page.documentElement.scrollWidth - page.documentElement.clientWidth,
        cut_off: labels.filter(label => label.left < 0).length,
        touching: labels.filter(label => labels.some(other => touch(label, other))).length,
        is_dark: frame.contentWindow.getComputedStyle(page.body).backgroundColor !== 'rgb(255, 255, 255)',
        has_chart: [...page.querySelectorAll('.line')].some(line => box(line).width > 50)};
}))"""


def document_of(name):
    (recording,) = recordings_of(TESTS / "recordings/run" / name)
    started, records = read_recording(recording)
    engine = Engine(started, recorded_settings(started, recording))
    events = [event for record in records for event in published(engine.feed(record))]
    incidents = {("", f"{event.number:03}-{event.incident.kind}"): event.incident for event in events}
    return Document(chains_in(incidents), [engine.snapshot()], [engine.snapshot()])


def with_long_words(document):
    incident, summary = document.incidents[0], document.summaries[0]
    job = replace(summary.job, command=["x" * 200 + ".py"], host="h" * 100, job_id="7")
    phases = [replace(phase, place="p" * 200, source="s" * 200) for phase in summary.phases]
    nodes = [replace(summary, job=job, phases=phases, validation={"v" * 100: 1.0})] * 3
    long = replace(incident, headline="y" * 200, output=["x" * 500], evidence=["z" * 300], waits=["w" * 200] * 2)
    return Document(chains_in({("", "1"): long, ("", "2"): long}), nodes, nodes, label="runs/" * 40)


@pytest.mark.job
def test_no_page_scrolls_sideways_and_no_labels_touch(tmp_path):
    chromium = shutil.which("chromium") or pytest.skip("chromium is not installed")
    documents = {name: document_of(name) for name in RECORDINGS}
    assert {incident.kind for document in documents.values() for incident in document.incidents} == set(get_args(Kind))
    pages = {name: html_report.render([document]) for name, document in documents.items()}
    pages["long words"] = html_report.render([with_long_words(documents["intent-bert"])] * 2)
    views = [(name, width, scheme) for name in pages for width, scheme in ((360, "dark"), (1200, "light"))]
    frames = [
        f'<iframe width="{width}" style="color-scheme: {scheme}"'
        f' srcdoc="{html.escape(pages[name].replace("<details>", "<details open>"))}"></iframe>'
        for name, width, scheme in views
    ]
    (tmp_path / "outer.html").write_text(f'<meta charset="utf-8"><body onload="{MEASURE}">{"".join(frames)}</body>')
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
    flags += " --disable-component-update --hide-scrollbars --dump-dom" + " --no-sandbox" * (os.geteuid() == 0)
    command = [chromium, *flags.split(), f"--user-data-dir={tmp_path}/profile", (tmp_path / "outer.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=2 * DEADLINE_S).stdout
    measured = dict(zip(views, json.loads(re.search(r">(\[\{.*\}\])\s*</body>", dom)[1]), strict=True))
    fine = {"beyond": 0, "cut_off": 0, "touching": 0, "has_chart": True}
    assert measured == {view: fine | {"is_dark": view[2] == "dark"} for view in views}
