"""Notifications and hooks, against real servers and commands."""

import base64
import json

import pytest
from servers import SECRET
from support import settings, wait_until

HANGS_UNTIL_ENOUGH = "train()\nwhile going():\n    time.sleep(0.3)\ntrain(9)"
RAISES = "train()\nraise ValueError({!r})"


def test_a_stall_is_sent_once_and_again_when_it_resolves(lab, webhook):
    watcher = lab.watch(lab.script(HANGS_UNTIL_ENOUGH), "--notify", webhook.url, "--notify-finish")
    (first,) = wait_until(lambda: webhook.taken)
    assert (first["incident"]["cause"], "job.py:" in first["text"]) == ("polling", True)
    lab.say_enough()
    assert (watcher.wait(60), webhook.events) == (0, ["opened", "resolved", "finished"])


def test_a_crash_caused_by_an_earlier_incident_is_not_sent_again(lab, webhook):
    job = "train()\nfor step in range(6, 60):\n    print('step', step, 'loss nan'); time.sleep(0.05)\nraise ValueError"
    assert lab.watch(lab.script(job), "--notify", webhook.url).wait(60) == 1
    assert [incident["kind"] for incident in lab.incidents()] == ["loss", "crash"]
    assert [message["incident"]["kind"] for message in webhook.taken] == ["loss"]


def test_a_crash_arrives_by_mail_before_the_exit_and_its_text_stays_text(lab, mailbox):
    job = lab.script(RAISES.format("<img src=x> <!channel> @everyone [a](http://b)"))
    assert lab.watch(job, "--notify", mailbox.url).wait(60) == 1
    (mail,) = mailbox.mails
    assert mail["Subject"].startswith("trainwatch CRASH: job.py on ")
    for part in (section.get_content() for section in mail.walk() if not section.is_multipart()):
        assert "ValueError" in part
        assert not any(markup in part for markup in ("<img", "<!channel", "@everyone", "]("))


@pytest.mark.parametrize(("answers", "requests", "taken"), [([503, 429], 3, 1), ([404], 1, 0), ([302], 1, 0)])
def test_only_temporary_errors_are_retried(lab, webhook, answers, requests, taken):
    webhook.answers = list(answers)
    assert lab.watch(lab.script(RAISES.format("x")), "--notify", webhook.url).wait(60) == 1
    assert (len(webhook.requests), len(webhook.taken)) == (requests, taken)
    assert (f"was not notified: HTTP {answers[0]}" in lab.read("err.log")) == (not taken)


def test_a_server_and_a_command_that_hang_hold_up_neither_the_stop_nor_the_exit(lab, webhook):
    webhook.answers = [None]
    flags = ["--notify", webhook.url, "--exec", "sleep 600 #", "--on", "stall=stop", *settings("telling.at_exit=1s")]
    assert lab.watch(lab.script(HANGS_UNTIL_ENOUGH), *flags).wait(60) == 124
    assert lab.read("err.log").count("did not finish in time") == 2


def test_a_urls_secrets_are_neither_stored_nor_shown(lab, webhook):
    url, webhook.answers = webhook.url.replace("//", "//me:hunter2%21x@"), [404]
    assert lab.watch(lab.script(f"print({SECRET!r})\n{RAISES.format('x')}"), "--notify", url).wait(60) == 1
    assert webhook.requests[0]["Authorization"] == f"Basic {base64.b64encode(b'me:hunter2!x').decode()}"
    shown = lab.read("err.log") + lab.cli("config", "--set", f"notify={url}").stdout + lab.cli("report", "run").stdout
    stored = b"".join(file.read_bytes() for file in lab.run_folder.rglob("*") if file.is_file())
    assert not any(secret in shown or secret.encode() in stored for secret in (SECRET, "hunter2", webhook.address))


@pytest.mark.parametrize(
    ("flags", "error"),
    [
        (["--notify", SECRET], "needs a URL"),
        (["--notify", f"nosuch://{SECRET}"], "apprise does not understand"),
        (["--notify", f"http://:{SECRET}"], "host or port"),
        (["--notify-finish"], "needs a URL to notify"),
        (["--exec", "./missing.sh now"], "not found"),
        (["--exec", "echo 'open"], "no valid shell command"),
        (settings("metrics.listen=all"), "a port"),
        (settings("metrics.file=no/such/folder"), "cannot write"),
    ],
)
def test_receivers_are_checked_before_the_job_starts(lab, flags, error):
    result = lab.cli("run", *flags, "--", "touch", "started")
    assert (result.returncode, error in result.stderr, SECRET in result.stderr) == (125, True, False)
    assert not (lab.folder / "started").exists()


@pytest.mark.parametrize("command", ["cp -t got", 'cp "$TRAINWATCH_INCIDENT" got', "cat > got/$TRAINWATCH_KIND.json"])
def test_a_command_gets_the_incident_as_a_file(lab, command):
    (lab.folder / "got").mkdir()
    assert lab.watch(lab.script(RAISES.format("$(touch run-it)`touch run-it`")), "--exec", command).wait(60) == 1
    (file,) = (lab.folder / "got").iterdir()
    assert (json.loads(file.read_text())["cause"], (lab.folder / "run-it").exists()) == ("exception", False)


def test_a_command_that_takes_too_long_is_killed(lab):
    result = lab.cli("test-notify", "--exec", "echo begun; sleep 600 & wait", *settings("telling.exec_timeout=1s"))
    assert (result.returncode, "exec: begun" in result.stderr, "was killed" in result.stderr) == (1, True, True)
    wait_until(lambda: not lab.processes())


def test_test_notify_sends_to_the_flags_url_and_the_environments(lab, webhook):
    result = lab.cli(
        "test-notify", "--notify", f"json://{webhook.address}", env=lab.env | {"TRAINWATCH_NOTIFY": webhook.url}
    )
    assert (result.returncode, [message["title"] for message in webhook.taken]) == (0, ["trainwatch test"] * 2)


def test_a_config_that_is_merely_found_cannot_act_run_or_send(lab, webhook):
    config = f"notify: [{webhook.url}]\nexec: touch ran\non: {{any: restart}}\nmetrics: {{file: m.prom}}\n"
    (lab.folder / "trainwatch.yaml").write_text(config)
    assert lab.watch(lab.script(RAISES.format("x"))).wait(60) == 1
    assert "are ignored: notify, exec, on, metrics" in lab.read("err.log")
    assert webhook.requests == []
    assert lab.read("m.prom") == ""
    assert not (lab.folder / "ran").exists()
    assert len(lab.incidents()) == 1


@pytest.mark.parametrize("before", [["test-notify"], ["run", "--notify", "http://127.0.0.1:1"]])
def test_a_url_in_the_wrong_place_is_not_shown(lab, before):
    said = lab.cli(*before, f"http://127.0.0.1:1/{SECRET}").stderr
    assert ("its own --notify" in said, SECRET in said) == (True, False)
