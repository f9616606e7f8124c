"""Tests the reading of tables, JSON and settings, as programs, trackers, spreadsheets and Windows save them."""

import csv
import gzip
import io
import json
import math

import pytest

from trainwatch.config.load import with_overrides
from trainwatch.config.settings import Settings
from trainwatch.model.errors import TrainwatchError
from trainwatch.parse import json_rows, skim
from trainwatch.sensors import logfile
from trainwatch.watch.scan import scan

FALLING = [2301.5, 1852.25, 1417.5, 1125.75, 934.25, 812.5]
GOES_NAN = [*FALLING, *[math.nan] * 4]
HEALTHY = [*FALLING, 700.5, 600.5, 500.5, 400.5]
CRASH = (
    'Traceback (most recent call last):\n  File "/job/train.py", line 9, in <module>\n    loss, x = f()\nKeyError: 1\n'
)


@pytest.fixture
def scanned(tmp_path):
    def scanned(content, name="saved"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return scan([logfile.LogFile(str(tmp_path / name))], Settings(), lambda _: None)

    return scanned


def bad_steps(result):
    return [(incident.cause, incident.first_bad_step, incident.last_good_step) for incident in result.incidents]


def doubts(result):
    return " ".join(result.unseen[1:])


def numbered(losses, nan=math.nan):
    return [(500 * n, nan if math.isnan(loss) else loss) for n, loss in enumerate(losses, 1)]


def table(header, rows, **options):
    text = io.StringIO()
    csv.writer(text, **options).writerows([header, *rows])
    return text.getvalue()


def plain(losses, nan="nan", **options):
    return table(["step", "loss"], numbered(losses, nan), **options)


def grouped(losses, marks, nan="nan", **options):
    """Returns a table whose numbers use `marks`: a thousands separator and a decimal mark."""
    rows = [(f"{step:,}", nan if math.isnan(loss) else f"{loss:,.2f}") for step, loss in numbered(losses)]
    marked = [[cell.translate(str.maketrans(",.", marks)) for cell in row] for row in rows]
    return table(["Step", "Training Loss"], marked, **options)


def lightning(losses, nan="nan"):
    rows = []
    for step, loss in numbered(losses, nan):
        rows += [("", 0.001, step, "", "", ""), (0, "", step, "", loss, ""), (0, "", step, "", "", 0.9)]
    rows += [(1, "", 5000, 0.8, "", "")] * 3
    return table(["epoch", "lr-Adam", "step", "test_acc", "train_loss", "val_loss"], rows)


def records(losses, nan=math.nan):
    return [{"step": step, "loss": loss} for step, loss in numbered(losses, nan)]


def lines_of(values):
    return "".join(json.dumps(value) + "\n" for value in values)


def columns(losses):
    return {name: dict(enumerate(record[name] for record in records(losses, None))) for name in ("step", "loss")}


FORMS = {
    "csv": plain,
    "quoted throughout": lambda losses: plain(losses, quoting=csv.QUOTE_ALL),
    "tabs": lambda losses: plain(losses, delimiter="\t"),
    "a Mac's line ends": lambda losses: plain(losses, lineterminator="\r"),
    "gzipped": lambda losses: gzip.compress(plain(losses).encode()),
    "pandas": lambda losses: table(["", "step", "loss"], [(n, *row) for n, row in enumerate(numbered(losses, ""))]),
    "pandas, printed": lambda losses: (
        "   step  loss\n" + "".join(f"0  {step}  {loss}\n" for step, loss in numbered(losses))
    ),
    "pandas' records": lambda losses: json.dumps(records(losses, None)),
    "pandas' lines": lambda losses: lines_of(records(losses, None)),
    "pandas' columns": lambda losses: json.dumps(columns(losses), indent=2),
    "pandas' index": lambda losses: json.dumps(dict(enumerate(records(losses, None)))),
    "pandas' split": lambda losses: json.dumps({"columns": ["step", "loss"], "data": numbered(losses, None)}),
    "R": lambda losses: plain(losses, "NA"),
    "a text column with a line break": lambda losses: table(
        ["note", "step", "loss"], [('a, "b"\nc', *row) for row in numbered(losses)]
    ),
    "validation rows": lambda losses: table(
        ["phase", "step", "loss"],
        [row for step, loss in numbered(losses) for row in [("train", step, loss), ("val", step, 1.5)]],
    ),
    "many columns": lambda losses: table(
        [*(f"val_ap_{n}" for n in range(400)), "globalStep", "trainLoss"],
        [(*[0.123456] * 400, *row) for row in numbered(losses)],
    ),
    "a title, empty rows and totals": lambda losses: f"Run of May,\n,\n{plain(losses, '')},\nTotal,9\n",
    "totals below a text column": lambda losses: table(
        ["date", "step", "loss"], [*(("May 1", *row) for row in numbered(losses)), ("Total", 27500, 9)]
    ),
    "a repeated header": lambda losses: plain(losses).replace("\n2000,", "\nstep,loss\n2000,"),
    "a spreadsheet's error": lambda losses: plain(losses, "#NUM!").encode("utf-8-sig"),
    "Unicode text": lambda losses: grouped(losses, ",.", "#DIV/0!", delimiter="\t").encode("utf-16"),
    "quoted thousands": lambda losses: grouped(losses, ",."),
    "German": lambda losses: "sep=;\n" + grouped(losses, ".,", "#ZAHL!", delimiter=";"),
    "French": lambda losses: grouped(losses, "\xa0,", delimiter=";").encode("cp1252"),
    "Swiss": lambda losses: grouped(losses, "'.", delimiter=";"),
    "Lightning": lightning,
    "Lightning, through pandas": lambda losses: lightning(losses, ""),
    "padded, as by Ultralytics": lambda losses: plain(losses).replace(",", ",      "),
    "a chart of Weights & Biases": lambda losses: table(
        ["Step", *(f"{run} - train/loss{end}" for run in ("test-1", "lr=0.1") for end in ("", "__MIN", "__MAX"))],
        [(step, *[0.5 if step < 2000 else ""] * 3, *[loss] * 3) for step, loss in numbered(losses, "NaN")],
    ),
    "MLflow": lambda losses: table(
        ["run_id", "key", "value", "step", "timestamp"],
        [
            ("ab", key, loss if key == "loss" else 0.1, step, 17 * 10**11)
            for key in ("loss", "lr")
            for step, loss in numbered(losses)
        ],
    ),
    "the Trainer's state": lambda losses: json.dumps(
        {"global_step": 5000, "log_history": [*records(losses), {"step": 5000, "train_loss": 9.5, "train_runtime": 3}]},
        indent=2,
    ),
    "JSON in a code fence": lambda losses: f"```json\n{json.dumps(records(losses, None), indent=1)}\n```\n",
    "nested JSON lines": lambda losses: lines_of(
        {"_step": step, "train": {"loss": loss}} for step, loss in numbered(losses, "NaN")
    ),
    "JSON of lists": lambda losses: json.dumps({"step": [step for step, _ in numbered(losses)], "loss": losses}),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_nan_is_found_at_its_step(scanned, form):
    result = scanned(FORMS[form](GOES_NAN))
    assert (bad_steps(result), result.step, doubts(result)) == ([("non_finite", 3500, 3000)], 5000, "")
    assert "was 812.5 at" in result.incidents[0].headline


@pytest.mark.parametrize("form", FORMS)
def test_the_same_form_of_a_healthy_run_has_no_incident(scanned, form):
    result = scanned(FORMS[form](HEALTHY))
    assert (result.incidents, result.step, result.loss, doubts(result)) == ([], 5000, 400.5, "")


@pytest.mark.parametrize("write", [lambda rows: table(["Wall time", "Step", "Value"], rows), json.dumps])
def test_tensorboards_export_is_named_only_by_its_file(scanned, write):
    export = write([(1767225600.5, *row) for row in numbered(GOES_NAN)])
    assert bad_steps(scanned(export, "run-test-tag-train_loss.txt")) == [("non_finite", 3500, 3000)]
    assert scanned(export, "run-a-tag-val_loss.txt").incidents == []
    assert 'put "loss" in the name of the file' in doubts(scanned(export, "a.txt"))


def test_a_history_with_no_steps_gives_the_index(scanned):
    (incident,) = scanned(json.dumps({"loss": GOES_NAN})).incidents
    assert incident.first_bad_step is None
    assert "index: 6 |" in incident.evidence[-1]


def test_an_empty_cell_is_not_called_nan_for_certain(scanned):
    (empty,), (spelled,) = scanned(plain(GOES_NAN, "")).incidents, scanned(plain(GOES_NAN)).incidents
    assert (empty.confidence, "probably" in empty.headline, "empty" in empty.evidence[0]) == ("medium", True, True)
    assert (spelled.confidence, "probably" in spelled.headline) == ("high", False)


@pytest.mark.parametrize(("last_step", "expected"), [(109, []), (160, [("non_finite", 110, 100)])])
def test_a_loss_that_is_logged_every_tenth_row(scanned, last_step, expected):
    rows = [(step, 0.1, 0.5 if step % 10 == 0 and step <= 100 else "") for step in range(1, last_step + 1)]
    result = scanned(table(["step", "lr", "loss"], rows))
    assert (bad_steps(result), doubts(result)) == (expected, "")


def test_rows_that_log_something_else_have_no_loss_to_miss(scanned):
    rows = [*((*row, "") for row in numbered(HEALTHY)), *((5001 + n, "", f"{n}.png") for n in range(9))]
    result = scanned(table(["_step", "loss", "samples"], rows))
    assert (result.incidents, result.loss, doubts(result)) == ([], 400.5, "")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (plain([*FALLING, math.nan], ""), 'NaN or not logged: it is empty from "step: 3500"'),
        (plain([math.nan, *FALLING]) + "4000,\n4500,\n5000,\n", 'it is empty from "step: 4000"'),
        (plain([math.nan] * 5, ""), "always NaN or never logged"),
        ("step,loss\n500,0.5\n1,000,0.4\n", 'more cells than its header, such as "1,000,0.4"'),
        ("step,loss\n1,0.5\n2,about 3\n", '(step: 2): "about 3" is not a number'),
        ('step,loss\n1,"2,301"\n', "thousands or decimals"),
        ("step 1 loss 2,301\n", "thousands or decimals"),
    ],
)
def test_what_is_ambiguous_has_no_incident_and_is_named(scanned, content, cause):
    result = scanned(content)
    assert result.incidents == []
    assert cause in doubts(result)


def test_rows_that_are_sorted_backwards_are_refused(scanned):
    with pytest.raises(TrainwatchError, match="Sort them by step"):
        scanned(table(["step", "loss"], numbered(GOES_NAN)[::-1]))
    laps = [(epoch, step, 0.5) for epoch in range(9) for step in (1, 2)]
    assert scanned(table(["epoch", "step", "loss"], laps)).epoch == 8


def test_the_run_that_went_bad_is_named(scanned):
    rows = [(run, *row) for run, losses in [("warm", GOES_NAN), ("cool", HEALTHY)] for row in numbered(losses)]
    (incident,) = scanned(table(["run", "step", "loss"], rows)).incidents
    assert (incident.first_bad_step, "run warm" in incident.evidence[-1]) == (3500, True)


@pytest.mark.parametrize("form", ["csv", "pandas", "pandas' lines"])
def test_a_traceback_below_the_rows_is_read(scanned, form):
    loss, crash = scanned(FORMS[form](GOES_NAN) + CRASH).incidents
    assert (loss.first_bad_step, crash.culprit.line) == (3500, 9)


@pytest.mark.parametrize("indent", [None, 2])
def test_a_log_that_begins_with_its_settings_is_a_log(scanned, indent):
    log = "".join(f"step {step} loss {loss}\n" for step, loss in numbered(GOES_NAN))
    settings = json.dumps({"loss": "mse", "lr": 0.1}, indent=indent)
    assert bad_steps(scanned(f"{settings}\n{log}")) == [("non_finite", 3500, 3000)]


def test_json_that_is_cut_off_gives_its_whole_records(scanned):
    result = scanned(json.dumps({"log_history": records(GOES_NAN)}, indent=2)[:-25])
    assert (bad_steps(result), result.step) == ([("non_finite", 3500, 3000)], 4500)
    assert "cut off" in doubts(result)


@pytest.mark.parametrize("form", ["csv", "pandas", "pandas' lines", "pandas' records", "the Trainer's state"])
def test_a_large_file_is_skimmed_and_keeps_its_first_bad_step(scanned, monkeypatch, form):
    monkeypatch.setattr(logfile, "BLOCK_BYTES", 2000)
    monkeypatch.setattr(skim, "TAIL_BYTES", 300)
    monkeypatch.setattr(json_rows, "SKIM_KEEPS_BYTES", 400)
    monkeypatch.setattr(json_rows, "MAX_LIST_CHARS", 3000)
    result = scanned(FORMS[form]([0.5] * 812 + [math.nan] * 600))
    assert bad_steps(result) == [("non_finite", 813 * 500, 812 * 500)]
    assert "skimmed" in doubts(result)


def test_a_workbook_is_refused_with_advice_on_how_to_save_it(scanned):
    with pytest.raises(TrainwatchError, match="Save its sheet as CSV"):
        scanned(b"PK\x03\x04", "losses.xlsx")


def test_binary_that_begins_like_wide_text_is_refused(scanned):
    with pytest.raises(TrainwatchError, match="binary"):
        scanned(b"\x18\0\0\0" + bytes(range(256)) * 9)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_settings_from_windows(tmp_path, encoding):
    (tmp_path / "a.yaml").write_bytes("# Größe\r\nloss:\r\n  hold: 7s\r\n".encode(encoding))
    assert with_overrides(Settings(), tmp_path / "a.yaml", []).loss.hold_s == 7


def test_settings_copied_from_a_web_page(tmp_path):
    (tmp_path / "a.yaml").write_bytes("loss:\n\xa0 hold:\xa07s\n".encode())
    assert with_overrides(Settings(), tmp_path / "a.yaml", []).loss.hold_s == 7


def test_a_setting_that_is_not_unicode_is_refused(tmp_path):
    (tmp_path / "a.yaml").write_bytes("output:\n  pattern: é(?P<loss>.+)\n".encode("cp1252"))
    with pytest.raises(TrainwatchError, match="Save the file as UTF-8"):
        with_overrides(Settings(), tmp_path / "a.yaml", [])
