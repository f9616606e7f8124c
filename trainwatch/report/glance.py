"""Puts a snapshot's main figures into short phrases, so that `ps`, `status` and the reports all say the same.

Each function returns an empty string for what the job does not show.
"""

import math
import os

from trainwatch.model import words
from trainwatch.model.kinds import ADVICE_KINDS
from trainwatch.model.snapshot import OpenIncident, Snapshot

MEMORY_MEANING = "in all processes, without memory-mapped files"
# A pause is shown only once it is longer than both of these, so that the gap between two steps is not.
MIN_PAUSE_S = 10.0
MIN_PAUSE_STEPS = 3
FRESH_FOR_S = 60.0  # Until then, a headline's "for 60 s" is near enough to the truth.


def training_facts(now: Snapshot) -> dict[str, str]:
    """Returns how far the job has got and how well it learns, by label. What it does not show is left out."""
    facts = {
        "Progress": progress(now),
        "Time left": _time_left(now, "{}", "{} in this epoch"),
        "Progress bar": bar(now),
        "Loss": number(now.loss),
        "Learning rate": number(now.learning_rate),
        "Gradient norm": number(now.gradient_norm),
        "Validation": validation(now),
        "Checkpoint": checkpoint(now),
    }
    return {label: text for label, text in facts.items() if text}


def steps(now: Snapshot) -> str:
    """Returns "58 of 300 (19%)". Without a total in steps that is "58 (19%)" or "58"."""
    if now.step is None:
        return ""
    if now.total_steps:
        return f"{number(now.step)} of {number(now.total_steps)} ({_percent(now.step / now.total_steps)})"
    return number(now.step) if now.share_done is None else f"{number(now.step)} ({_percent(now.share_done)})"


def epochs(now: Snapshot) -> str:
    """Returns "3 of 10", or "3" where the total is not known."""
    if now.epoch is None:
        return ""
    epoch = number(round(now.epoch, 2))
    if not now.total_epochs:
        return epoch
    is_from_zero = now.is_epoch_from_zero and float(now.epoch).is_integer()
    return f"{epoch} of {number(now.total_epochs)}{' (counted from 0)' if is_from_zero else ''}"


def progress(now: Snapshot) -> str:
    """Returns a phrase such as "step 658 of 3000 (21%), epoch 3 of 10, 58 of 300 in this epoch"."""
    phrases = [f"{name} {text}" for name, text in (("step", steps(now)), ("epoch", epochs(now))) if text]
    if now.epoch_step is not None and now.epoch_steps and not now.total_steps:
        phrases.append(f"{number(now.epoch_step)} of {number(now.epoch_steps)} in this epoch")
    if now.step is None and now.share_done:
        phrases.append(f"{_percent(now.share_done)} done")
    return ", ".join(phrases)


def bar(now: Snapshot) -> str:
    """Returns a bar that `progress` does not cover, such as "Validation: 12 of 40, 9 s left"."""
    shown = now.bar
    if shown is None or now.exit_status == 0:  # A bar that erases itself is seldom drawn full.
        return ""
    count = f"{number(shown.done)}%" if shown.is_percent else f"{number(shown.done)} of {number(shown.total)}"
    left = "" if shown.remaining_s is None or now.ending else f", {countdown(shown.remaining_s)} left"
    return f"{shown.name}: {count}{left}" if shown.name else f"{count}{left}"


def time_left(now: Snapshot) -> str:
    """Returns "3 min 51 s left", or "40 s left in this epoch" where the number of epochs is not known."""
    of_training = _time_left(now, "{} left", "{} left in this epoch")
    if of_training or now.ending or now.bar is None or now.bar.remaining_s is None:
        return of_training
    return f"{countdown(now.bar.remaining_s)} left in its bar"


def activity(now: Snapshot) -> str:
    """Returns "at work", "no step for 16 s" or, in a stall, "no progress for 75 s". It is empty while steps come."""
    if now.ending:
        return ""
    if now.is_working:
        return "at work"
    if any(incident.kind == "stall" for incident in now.open_incidents):
        return f"no progress for {words.duration(now.quiet_s)}"
    is_paused = now.quiet_s >= max(MIN_PAUSE_S, MIN_PAUSE_STEPS * (now.step_s or 0.0))
    return f"no step for {words.duration(now.quiet_s)}" if is_paused and now.step is not None else ""


def headline(incident: OpenIncident) -> str:
    """Returns an open incident's headline. Its figures are of the moment of the report, so an old one says its age."""
    is_fresh = incident.age_s < FRESH_FOR_S or incident.kind in ADVICE_KINDS
    return incident.headline if is_fresh else f"{incident.headline} (as of {words.duration(incident.age_s)} ago)"


def validation(now: Snapshot) -> str:
    """Returns a phrase such as "loss 0.41, accuracy 0.87"."""
    return ", ".join(f"{name} {number(value)}" for name, value in now.validation.items())


def checkpoint(now: Snapshot) -> str:
    """Returns a phrase such as "out/checkpoint-500 (step 500), 2 min ago"."""
    saved = now.last_checkpoint
    if saved is None:
        return ""
    path = saved.path.removeprefix(os.path.join(now.job.cwd, "")) if now.job.cwd else saved.path
    step = "" if saved.step is None else f" (step {saved.step})"
    age = f"{words.duration(max(saved.age_s, 1.0))} {'before the end' if now.ending else 'ago'}"
    return f"{path}{step}, {age}{'; it may be corrupted' if saved.may_be_corrupted else ''}"


def memory(now: Snapshot) -> str:
    """Returns the job's memory, such as "664 MB". `MEMORY_MEANING` says what that counts."""
    return words.size(now.memory_bytes) if now.memory_bytes else ""


def number(value: float | str | None) -> str:
    """Returns a count in full, and any other value with four digits."""
    if value is None or isinstance(value, str):
        return value or ""
    exact = words.json_number(value)
    return str(exact) if isinstance(exact, int) else f"{value:.4g}"


def countdown(seconds: float) -> str:
    """Returns a duration in two units, such as "3 min 51 s", so that it can be seen to fall."""
    whole_s = math.ceil(seconds)
    if whole_s < words.MINUTE_S:
        return f"{whole_s} s"
    if whole_s < words.HOUR_S:
        return f"{whole_s // words.MINUTE_S} min {whole_s % words.MINUTE_S} s"
    if whole_s < words.DAY_S:
        return f"{whole_s // words.HOUR_S} h {whole_s % words.HOUR_S // words.MINUTE_S} min"
    return f"{words.count(whole_s // words.DAY_S, 'day')} {whole_s % words.DAY_S // words.HOUR_S} h"


def _percent(share: float) -> str:
    """Rounds down, so that 100% is not shown before the end."""
    return f"{math.floor(round(100 * share, 6))}%"


def _time_left(now: Snapshot, of_the_run: str, of_the_epoch: str) -> str:
    if now.ending:
        return ""
    if now.remaining_s is not None:
        return of_the_run.format(countdown(now.remaining_s))
    return "" if now.epoch_remaining_s is None else of_the_epoch.format(countdown(now.epoch_remaining_s))
