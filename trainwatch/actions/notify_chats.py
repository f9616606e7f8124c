"""Puts a message into the form that a chat service's webhook takes, so that its URL works as it was pasted.

A service is known by the URL's path, since each has many hosts. The job's text must stay text there: `__init__` is
not bold, and nobody is mentioned. report/message.py has already broken the mentions and tags in it.
"""

import html
import re
from collections.abc import Callable
from typing import Any

Message = dict[str, Any]

# The services count characters or bytes, and a limit in bytes keeps to both.
SLACK_BYTES = 4000  # Slack splits a longer message.
DISCORD_BYTES = 2000
DISCORD_TITLE_CHARS = 100
GOOGLE_CHAT_BYTES = 4096
TEAMS_BYTES = 6000  # Teams takes 28 kB of JSON, in which a byte of text may take three.
MAX_LINES = 50  # A message has far fewer. This many can always be shortened enough.

_DISCORD_SUPPRESS_EMBEDS = 1 << 2
_DISCORD_NEEDS_THREAD = re.compile(rb'"code": *220001\b')
_FENCE = "```"


def in_form_for(path: str, message: Message) -> Message:
    """Returns what to post to a URL with this path. For any other than a chat's, that is the message itself."""
    for pattern, form in _FORMS_BY_PATH.items():
        if re.fullmatch(pattern, path.rstrip("/")):
            return form(message)
    return message


def after_refusal(path: str, message: Message, answer: bytes) -> Message | None:
    """Returns what to post instead, if the service's answer says what it lacks.

    A forum channel of Discord takes only a post with a title, and any other channel refuses one. The URL is the same.
    """
    if not _DISCORD_NEEDS_THREAD.search(answer):
        return None
    return in_form_for(path, message) | {"thread_name": message["title"][:DISCORD_TITLE_CHARS]}


def _slack(message: Message) -> Message:
    text = html.escape(_shortened(message["text"], SLACK_BYTES), quote=False)
    return {"text": text, "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}


def _slack_workflow(message: Message) -> Message:
    """A workflow's variables are flat, and it shows them as plain text."""
    return {name: _shortened(message[name] or "", SLACK_BYTES) for name in ("event", "title", "body", "text", "run")}


def _discord(message: Message) -> Message:
    content = _code_block(message["text"], DISCORD_BYTES)
    return {"content": content, "allowed_mentions": {"parse": []}, "flags": _DISCORD_SUPPRESS_EMBEDS}


def _google_chat(message: Message) -> Message:
    """Google Chat refuses a message with a field that it does not know."""
    return {"text": _code_block(message["text"], GOOGLE_CHAT_BYTES)}


def _teams(message: Message) -> Message:
    """Unlike a TextBlock, a TextRun is not read as Markdown."""
    lines = _shortened(message["text"], TEAMS_BYTES).split("\n")
    body = [
        {"type": "RichTextBlock", "spacing": "None", "inlines": [{"type": "TextRun", "text": line}]} for line in lines
    ]
    card = {"type": "AdaptiveCard", "version": "1.2", "body": body, "msteams": {"width": "Full"}}
    attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "contentUrl": None, "content": card}
    return {"type": "message", "attachments": [attachment]}


def _power_automate(message: Message) -> Message:
    """A workflow of Teams posts the card. A flow that the user has built has the same URL, and reads our own fields."""
    return message | _teams(message)


def _code_block(text: str, max_bytes: int) -> str:
    without_fences = re.sub("`(?=`)", "` ", text)
    return f"{_FENCE}\n{_shortened(without_fences, max_bytes - 2 * len(_FENCE) - 2)}\n{_FENCE}"


def _shortened(text: str, max_bytes: int) -> str:
    """Cuts the longest lines until all fit, so that the advice and the command at the end are not lost."""
    lines = text.encode().split(b"\n")[:MAX_LINES]
    for width in range(min(max(map(len, lines)), max_bytes), -1, -1):
        cut = (line if len(line) <= width else line[:width] + b"..." for line in lines)
        text = b"\n".join(cut).decode(errors="ignore")
        if len(text.encode()) <= max_bytes:
            break
    return text


_FORMS_BY_PATH: dict[str, Callable[[Message], Message]] = {
    r"/services/[TE][A-Z0-9]+/B[A-Z0-9]+/\w+": _slack,
    r"/(?:triggers|workflows)/[TE][A-Z0-9]+(?:/\w+){2,3}": _slack_workflow,
    r"/api(?:/v\d+)?/webhooks/\d{15,}/[\w-]+": _discord,
    r"/api(?:/v\d+)?/webhooks/\d{15,}/[\w-]+/slack": _slack,
    r"/v1/spaces/[\w-]+/messages": _google_chat,
    r"/webhook(?:b2)?/.+/IncomingWebhook/.+": _teams,
    r".*/workflows/[\w-]+/triggers/[\w-]+/paths/invoke": _power_automate,
}
