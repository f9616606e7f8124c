"""A chat's webhook gets the form that it takes. The paths are the services', and the server is our own."""

import json

import pytest

from trainwatch.actions.notify_chats import in_form_for
from trainwatch.report.message import as_text
from trainwatch.watch.notifier import payload_of

SLACK = "/services/T0000AAAA/B0000BBBB/abcDEF123"
SLACK_WORKFLOW = "/triggers/T0000AAAA/1234567890/abcdef123"
DISCORD = "/api/webhooks/123456789012345678/abc-DEF_123"
GOOGLE_CHAT = "/v1/spaces/AAAAbbbb-1/messages"
TEAMS = "/webhookb2/1-2@3-4/IncomingWebhook/abc123/5-6/V2abc"
LOGIC_APP = "/workflows/643e69f8/triggers/manual/paths/invoke"
TEAMS_WORKFLOW = f"/powerautomate/automations/direct{LOGIC_APP}"

MARKUP = "in __init__: a < b & *c* ```` @everyone <!here> <users/all> <at>me</at> [x](http://y)"
LAST_LINE = "trainwatch report /runs/1/incidents/001-crash.json"


def message(*lines):
    return payload_of("opened", "trainwatch CRASH", as_text([*lines, LAST_LINE]), None, None)


def lines_of_card(posted):
    (attachment,) = posted["attachments"]
    assert (posted["type"], attachment["contentType"]) == ("message", "application/vnd.microsoft.card.adaptive")
    runs = [run for block in attachment["content"]["body"] for run in block["inlines"]]
    assert {run["type"] for run in runs} == {"TextRun"}
    return [run["text"] for run in runs]


@pytest.mark.parametrize("path", [SLACK, f"{DISCORD}/slack"])
def test_slack_gets_escaped_text_with_its_formatting_off(path):
    posted = in_form_for(path, message(MARKUP))
    assert (posted["mrkdwn"], "<" in posted["text"]) == (False, False)
    assert "in __init__: a &lt; b &amp; *c*" in posted["text"]


def test_a_workflow_of_slack_gets_only_strings():
    posted = in_form_for(SLACK_WORKFLOW, message("x"))
    assert (posted["title"], {type(value) for value in posted.values()}) == ("trainwatch CRASH", {str})


@pytest.mark.parametrize(("path", "field"), [(DISCORD, "content"), (GOOGLE_CHAT, "text")])
def test_the_jobs_text_cannot_leave_its_code_block_or_mention_anyone(path, field):
    before, inside, after = in_form_for(path, message(MARKUP))[field].split("```")
    assert (before, after, "in __init__: a " in inside) == ("", "", True)
    assert not any(mention in inside for mention in ("``", "@everyone", "<users/"))


@pytest.mark.parametrize(
    "path",
    [TEAMS, TEAMS.replace("b2", ""), TEAMS_WORKFLOW, f"/powerautomate/automations/direct/cu/11{LOGIC_APP}/", LOGIC_APP],
)
def test_teams_gets_a_card_of_plain_lines(path):
    assert lines_of_card(in_form_for(path, message("in __init__"))) == ["trainwatch CRASH", "in __init__", LAST_LINE]


def test_a_flow_of_the_users_own_still_gets_the_documented_fields():
    assert in_form_for(LOGIC_APP, message("x")).items() >= message("x").items()


@pytest.mark.parametrize("letter", ["x", "é", "😀", "`", "\x1b"])
@pytest.mark.parametrize(
    ("path", "field", "max_bytes"), [(DISCORD, "content", 2000), (GOOGLE_CHAT, "text", 4096), (SLACK, "text", 4000)]
)
def test_a_long_message_fits_and_keeps_its_last_line(path, field, max_bytes, letter):
    long_message = message(*[letter * 400] * 12)
    text = in_form_for(path, long_message)[field]
    assert max_bytes * 0.9 < len(text.encode()) <= max_bytes
    assert LAST_LINE in text
    assert len(json.dumps(in_form_for(TEAMS, long_message))) < 28_000


@pytest.mark.parametrize("path", ["", "/hook/1", "/api/webhooks/7/mine", "/services/training/alerts", "/v1/messages"])
def test_any_other_webhook_gets_the_message_as_it_is(path):
    assert in_form_for(path, message(MARKUP)) == message(MARKUP)


def test_pasted_urls_are_posted_to_in_their_forms(lab, webhook):
    for path in (DISCORD, f"{GOOGLE_CHAT}?key=k&token=t%3D", f"{TEAMS_WORKFLOW}?api-version=1&sig=s"):
        assert lab.cli("test-notify", "--notify", f"http://{webhook.address}{path}").returncode == 0
    discord, google_chat, teams = webhook.taken
    assert (discord["allowed_mentions"], "This is a test" in discord["content"]) == ({"parse": []}, True)
    assert list(google_chat) == ["text"]
    assert lines_of_card(teams)[0] == "trainwatch test"


@pytest.mark.parametrize(("code", "titles"), [(220001, ["trainwatch test"]), (50006, [])])
def test_a_forum_channel_of_discord_gets_a_post_with_a_title(lab, webhook, code, titles):
    webhook.answers, webhook.answer_text = [400], json.dumps({"message": "No", "code": code}).encode()
    done = lab.cli("test-notify", "--notify", f"http://{webhook.address}{DISCORD}")
    assert ([post["thread_name"] for post in webhook.taken], done.returncode) == (titles, 0 if titles else 1)
