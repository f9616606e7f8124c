"""Checks each command's real JSON output against the schema in the docs."""

import json
import runpy

import click
import jsonschema
import pytest
from running_jobs import end, listed, start_unwatched, start_watched, stepping
from support import TESTS, wait_until

from trainwatch.cli.main import COMMANDS, trainwatch

SCHEMAS = TESTS.parent / "docs/schemas"


def check(name, output):
    """Raises unless the output fits. Here, unlike in a later release, it may have no field that the schema lacks."""
    schema = json.loads((SCHEMAS / f"{name}.schema.json").read_text())
    jsonschema.Draft202012Validator.check_schema(schema)
    for model in schema["$defs"].values():
        model["additionalProperties"] = False
    jsonschema.validate(output, schema)


def test_the_schemas_are_up_to_date():
    files = runpy.run_path(str(TESTS.parent / "scripts/schema"))["files"]()
    outdated = [path.name for path, text in files.items() if json.loads(path.read_text()) != json.loads(text)]
    assert outdated == [], "Run scripts/schema --write"


def test_each_command_that_prints_json_has_a_schema_on_the_page():
    page = (TESTS.parent / "docs/scripting.md").read_text()
    commands = [trainwatch.get_command(click.Context(trainwatch), name) for name in COMMANDS]
    names = [command.name for command in commands if any("--format" in option.opts for option in command.params)]
    assert "ps" in names
    assert [name for name in names if f"(schemas/{name}.schema.json)" not in page] == []


def test_each_commands_real_output_fits_its_schema(lab, cli):
    def output(schema, *arguments):
        done = cli(schema.partition("-")[0], "--format", "json", *arguments)
        assert done.stdout, done.stderr
        check(schema, printed := json.loads(done.stdout))
        return printed

    start_watched(lab, "short.py", "--out", "first", source="train()").wait(60)
    job = start_watched(lab, "train.py")
    stepping(cli, 1)
    start_unwatched(lab, "other.py")
    assert output("profile", "--seconds", "4", "train.py")["groups"]
    (lab.folder / "spoil").touch()
    (incident,) = output("status-wait", "--wait")["incidents"]
    wait_until(lambda: listed(cli)[0]["open_incidents"])
    assert len(output("ps")["jobs"]) == 2
    assert output("status", "--stacks")["others"] and output("status", "other.py")["unwatched"]
    end(lab.folder, status=1)
    job.wait(60)
    assert output("status-wait", "--wait")["event"] == "failed"
    assert output("report")["summaries"] and output("report", incident["path"])["kind"] == "loss"
    assert len(output("report", incident["path"], incident["path"].replace("001-loss", "002-crash"))["incidents"]) == 2
    assert output("compare", "first", "latest")["runs"] and output("scan", "log-1")["incidents"]
    assert output("doctor")["checks"] and len(output("runs")["runs"]) == 2
    assert output("runs", "--remove-older-than", "0s")["removed"]


@pytest.mark.parametrize(
    "output", [{"jobs": []}, {"jobs": [{"pid": 1}], "stuck_pids": []}, {"jobs": [], "stuck_pids": ["1"]}]
)
def test_a_wrong_output_does_not_fit(output):
    with pytest.raises(jsonschema.ValidationError):
        check("ps", output)
