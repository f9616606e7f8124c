"""Reads the metrics of an evaluation from a line of output, or from the names under which the job logs them."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

from trainwatch.parse.labels import LAYOUTS_CACHED, name_in
from trainwatch.parse.metrics import labels_and_numbers
from trainwatch.parse.numbers import Notation

MAX_NAME_CHARS = 60

_SPLIT = r"(?<![a-z])(?:val|valid|validation|validating|eval|evaluation|evaluating|dev|test|testing)(?![a-z])"
_NAMES_A_SPLIT = re.compile(_SPLIT)
_PHASE = re.compile(rf"(?<![/_-])(?:({_SPLIT})|(?<![a-z])(?:train|training)(?![a-z]))(?![/-]|_(?!\d+'s)|\.py)")
_METRIC = re.compile(
    r"(?:loss|(?<![a-z])(?:acc|accuracy|ppl|perplexity|bp[bc]|nll|err|error|score|f1|auc|auroc|aucpr|m?ap|m?iou|dice"
    r"|r?mse|mae|mape|l[12]|r2|bleu|rouge\w*|[wc]er|prec|precision|recall|top|reward|psnr|ssim|fid|em|ndcg|mrr))"
    r"[\d@_./-]*(?:mean|avg|macro|micro|epoch|step)?$"
)
# A number beside one of these words is a setting, a size, a time or an earlier result.
_NO_RESULT = re.compile(
    r"(?<![a-z])(?:best|prev|previous|min|max|size|split|ratio|frac\w*|freq\w*|interval|every|steps?|iter\w*|epochs?"
    r"|batch\w*|samples|examples|tokens|num|count|\w*time|seconds?|wps|wpb|bsz|lr|weight|scale|length|seed)(?![a-z])"
)
_NOT_A_REPORT = re.compile(r"namespace|improv|early.?stop|sanity|(?<![a-z])sav(?:ed?|ing)|reached|monitor|^\W*best")
_ONE_NAME = re.compile(r"[\w@./-]+$")
_NOT_IN_A_KEY = re.compile(rf"(?!test){_SPLIT}|[^a-z0-9]|_epoch$|(?<![a-z])epoch_")


class _Metric(NamedTuple):
    position: int
    name: str
    is_named_for_split: bool  # Otherwise only words elsewhere in the line say that it is of an evaluation.


def may_have_metrics(lowered: str) -> bool:
    """Rules out most lines far more quickly than a pattern could."""
    return "val" in lowered or "test" in lowered or "dev" in lowered


def metrics_in_line(lowered: str, notation: Notation, is_of_one_batch: bool) -> dict[str, float]:
    """Returns the metrics by name. The line of one batch counts only with the running means beside its values."""
    if not _NAMES_A_SPLIT.search(lowered):
        return {}
    labels, numbers = labels_and_numbers(lowered)
    metrics = {}
    for position, name, is_named_for_split in _metrics_of(labels):
        following = labels[position + 1].strip() if position + 1 < len(numbers) else ""
        has_mean = following == "(" and labels[position + 2].startswith(")")
        value = notation.measure(numbers[position + has_mean])
        if value is not None and following == "/":  # It is a score such as 9837/10000.
            out_of = notation.count(numbers[position + 1])
            value = value / out_of if out_of else None
        if value is not None and (has_mean or is_named_for_split or not is_of_one_batch):
            metrics[name] = value
    return metrics


def metrics_in_scalars(scalars: Mapping[str, float], is_validation: bool) -> dict[str, float]:
    """Returns the metrics among logged values. With `is_validation`, their names need not say so."""
    names = {tag: _logged_name(tag, is_validation) for tag in scalars}
    return {name: scalars[tag] for tag, name in names.items() if name}


@lru_cache(maxsize=LAYOUTS_CACHED)
def key_of(name: str) -> str:
    """Returns the same text for `val loss`, `eval/loss` and `Loss/validation`, as a job may print and log one value."""
    return _NOT_IN_A_KEY.sub("", name.lower())


@lru_cache(maxsize=LAYOUTS_CACHED)
def _logged_name(tag: str, is_validation: bool) -> str | None:
    # Keras writes each metric to TensorBoard twice: as epoch_loss, and as evaluation_loss_vs_iterations.
    name = f"val_{tag.removeprefix('epoch_')}" if is_validation else tag
    lowered = name.lower().removesuffix("_epoch")
    is_metric = _NAMES_A_SPLIT.search(lowered) and key_of(lowered) and not _NO_RESULT.search(lowered)
    return name[:MAX_NAME_CHARS] if is_metric else None


@lru_cache(maxsize=LAYOUTS_CACHED)
def _metrics_of(labels: tuple[str, ...]) -> tuple[_Metric, ...]:
    if _NOT_A_REPORT.search(" ".join(labels)):
        return ()
    named = list(_named_numbers(labels))
    if not any(_METRIC.search(metric.name) for metric in named):
        return ()
    # Beside a known metric, the job's own ones count too if their names say what they are of.
    return tuple(metric for metric in named if metric.is_named_for_split or _METRIC.search(metric.name))


def _named_numbers(labels: tuple[str, ...]) -> Iterator[_Metric]:
    split = ""
    for position, label in enumerate(labels[:-1]):
        for phase in _PHASE.finditer(label):
            split = phase[1] or ""
        name = name_in(label)
        last_word = _ONE_NAME.search(name)
        if not last_word or _NO_RESULT.search(" ".join(name.split()[-3:]).removesuffix("_epoch")):
            continue
        word = last_word[0][-MAX_NAME_CHARS:]
        if _NAMES_A_SPLIT.search(word):
            if any(map(str.isalpha, _NAMES_A_SPLIT.sub("", word))):
                yield _Metric(position, word, True)
        elif split and not word.startswith("train"):
            yield _Metric(position, f"{split} {word}", False)
