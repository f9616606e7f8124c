"""What the words in front of each number say that it is. Lines that differ only in their numbers share one layout."""

import re
from dataclasses import dataclass, field
from functools import lru_cache

from trainwatch.parse.adversarial import is_adversarial, names_a_reward

BAR = "¦"  # stands for the drawn part of a progress bar

_WRAPPER = re.compile(
    r"(?:<?tf\.tensor.*numpy=|(?:tf\.)?tensor\(|\w*array\(|np\.\w+\(|\b(?:is|was|of)\b|[\s:=\"'\[(#|])+$"
)
_UNIT = re.compile(r"\s?\([a-z/% ]*\)$")
_UNIT_BEFORE = re.compile(r"^[a-z]+")
_SEPARATOR = re.compile(rf"[|,;{{}}()\[\]:\"'{BAR}\t]| - |\. ")
_IS_TIME_OR_SHARE = re.compile(r"\s?(?:ms|s|secs?|seconds|%)(?![a-z_])")
_WORD = re.compile(r"[a-z]+")

_STEPS = {"step": 1, "steps": 2, "timestep": 2, "timesteps": 2, "iter": 1, "iters": 2, "iteration": 1, "iterations": 2}
_STEPS |= {"it": 2, "itr": 1, "updates": 1, "update": 2, "batch": 3, "batches": 3, "episode": 6, "episodes": 6}
_FRACTION = 4
_SETTING = set(
    "max num number total n warmup log logging save every start per best accumulation skipped nan last decay for "
    "time micro min end".split()
)
EVALUATION = set(
    "val valid validation validating validate eval evaluation evaluating evaluate test testing dev sanity "
    "predicting inference".split()
)
_TRAINING = {"train", "training"}
_CHORES = set("best saving saved loading loaded load download downloading map resuming namespace".split())
_NO_LOSS = set(
    "scale scaler scaling weight weights best min max lowest coef lambda factor type fn delta threshold patience "
    "prev previous time std py packet target".split()
)
_METRICS = {"loss", "acc", "accuracy", "ppl", "error", "score", "auc", "f", "mae", "mse", "iou", "dice", "runtime"}
_WAITING = re.compile(
    r"retr(?:y|ies|ied)|attempt|try(?:ing)? again|waiting|\bwait\b|heartbeat|alive|watchdog|\bpoll|reconnect|\bstill\b"
    r"|not (?:ready|yet|found|available)|timed out|refused|cannot|can't|could not|unable|failed|corrupt|skipping"
)


@dataclass
class Layout:
    """Each index is that of a number in the line."""

    steps: list[tuple[int, str]] = field(default_factory=list)  # the most telling first
    epoch: int | None = None
    loss: int | None = None
    loss_name: str = ""
    validation_loss: int | None = None
    gradient_norm: int | None = None
    nan_count: int | None = None
    evaluates: bool = False
    says_training: bool = False
    is_chore: bool = False
    is_average: bool = False
    waits: bool = False
    adversarial: bool = False  # GAN or reinforcement learning, whose losses may rightly climb
    has_reward: bool = False


@lru_cache(maxsize=256)
def layout_of(labels: tuple[str, ...]) -> Layout:
    """`labels` is the text around the numbers: one more than there are numbers."""
    layout = Layout()
    names = [_name(label) for label in labels[:-1]]
    steps, losses = [], []
    for index, name in enumerate(names):
        words = _WORD.findall(name)
        if "loss" in words or (words and words[-1].endswith("loss")):
            if not _NO_LOSS & set(words[-4:]):
                losses.append((index, words[-4:]))
        elif _is_epoch(labels, index, words):
            layout.epoch = index
        elif (rank := _step_rank(labels, index, words)) is not None:
            steps.append((rank, -index, words[-1] if rank != _FRACTION else "of"))
        elif re.search(r"grad\w*[ _/]norm$|gnorm$", name):
            layout.gradient_norm = index
        elif name.endswith("nan_iterations"):
            layout.nan_count = index
    fractions = sorted(-index for rank, index, _ in steps if rank == _FRACTION)
    if layout.epoch is None and len(fractions) > 1 and labels[fractions[0] + 2].strip(" ") == "][":  # [2/25][50/1583]
        layout.epoch = fractions[0]
    layout.steps = [(-index, name) for _, index, name in sorted(steps)]
    _choose_loss(layout, losses, names)
    _read_phase(layout, labels, names)
    return layout


def _name(label: str) -> str:
    text = _WRAPPER.sub("", label[-80:])
    return _SEPARATOR.split(_UNIT.sub("", text))[-1].strip()


def _is_epoch(labels: tuple[str, ...], index: int, words: list[str]) -> bool:
    if words[-1:] == ["train"]:  # Train: 409 [780/781]
        return labels[index + 1].strip() == "[" and labels[index + 2 : index + 3] == ("/",)
    named = bool(words) and (words[-1].endswith("epoch") or words[-1] in ("ep", "round"))
    return named and not (_SETTING & set(words[-2:]) or _IS_TIME_OR_SHARE.match(labels[index + 1]))


def _step_rank(labels: tuple[str, ...], index: int, words: list[str]) -> int | None:
    before, after = labels[index], labels[index + 1]
    if words[-1:] in (["idx"], ["id"], ["num"], ["no"]):
        words.pop()
    if words and words[-1] in _STEPS and not _IS_TIME_OR_SHARE.match(after):
        if words[-2:] in (["num", "updates"], ["global", "step"], ["total", "timesteps"]):
            return 0
        is_rate = re.search(rf"(?:s|sec|time)\s?/\s?{words[-1]}\W*$", before)
        if not (is_rate or _SETTING & set(words[-3:]) or re.search(r"(?:eval|test|val)\w*[_-]\w+s\W*$", before)):
            return _STEPS[words[-1]]
    if after.strip() != "/" or index + 2 >= len(labels) or before.strip() == "/":
        return None
    closing = labels[index + 2].lstrip()
    framed = before.rstrip().endswith(("[", "(", BAR)) or closing.startswith((BAR, "["))
    return _FRACTION if framed or (index == 0 and not before.strip()) else None


def _choose_loss(layout: Layout, losses: list[tuple[int, list[str]]], names: list[str]) -> None:
    def precedence(loss: tuple[int, list[str]]) -> int:
        rest = set(loss[1]) - {"loss", "step"}
        return 0 if not rest else 1 if rest <= {"total", "train", "training", "lm", "batch"} else 2

    training = [each for each in losses if not EVALUATION & set(each[1])]
    layout.validation_loss = next((index for index, words in losses if EVALUATION & set(words)), None)
    # The Transformers Trainer ends with the mean of the whole run.
    if training and "train_runtime" not in names:
        name = names[min(training, key=precedence)[0]]
        # Redrawn lines get glued together when they are pasted, and then the last is the newest.
        layout.loss = max(index for index, _ in training if names[index] == name)
        layout.loss_name = " ".join(dict(training)[layout.loss][-2:])


def _read_phase(layout: Layout, labels: tuple[str, ...], names: list[str]) -> None:
    """From the words before the loss or the last counter. `val_acc=0.9` speaks only for its own number."""
    counters = [index for index, _ in layout.steps[:1]] + [layout.epoch or 0]
    end = layout.loss if layout.loss is not None else max(counters)
    for index, label in enumerate(labels[: end + 1]):
        name = names[index] if index < len(names) else ""
        own = index != end and _METRICS & set(_WORD.findall(name)[-1:])
        for word in _WORD.findall(re.sub(r"\S*(?:/\S*/|\.py\b)\S*", "", label.replace(name, "") if own else label)):
            if word in EVALUATION or word in _TRAINING:
                layout.evaluates, layout.says_training = word in EVALUATION, word in _TRAINING
            layout.is_chore |= word in _CHORES and (
                layout.loss is None or word in ("best", "namespace", "saving", "saved")
            )
            layout.is_average |= word in ("averaged", "average", "avg", "mean")
    layout.is_chore |= layout.loss is None and "best" in _WORD.findall(labels[0])
    text = " ".join(labels)
    layout.waits = layout.loss is None and bool(_WAITING.search(text))
    # The unit of one number is no part of the next one's name: `mem 3.2G loss 0.4` has no generator.
    own_names = [_name(_UNIT_BEFORE.sub("", label) if index else label) for index, label in enumerate(labels[:-1])]
    layout.adversarial = is_adversarial(text, own_names)
    layout.has_reward = any(map(names_a_reward, own_names))
