"""Knows a checkpoint by its name: those of torch, Lightning, Transformers, DeepSpeed, Keras, TensorFlow and Orbax."""

import re

_WEIGHTS_SUFFIX = re.compile(r"\.(?:pth?(?:\.tar)?|ckpt|chkpt|safetensors|keras|distcp|pdparams|nemo|eqx|gguf|ubj)$")
# Files of these types hold all sorts of things, so a word in the path has to say that this one is a model.
_GENERAL_SUFFIX = re.compile(r"\.(?:bin|h5|hdf5|pkl|pickle|npz|tar|zip|msgpack|joblib|model)$")
_SAYS_MODEL = re.compile(r"(?i)model|checkpoint|ckpt|chkpt|weights|params|snapshot")
_SAYS_OTHER_CONTENT = re.compile(
    r"(?i)(?<![a-z])(?:cached?|data(?:set)?|features?|feats|embeddings?|latents?|pred(?:iction)?s|logits|outputs|labels"
    r"|rng|random|optim(?:izer)?|sched(?:uler)?|scaler|sampler|replay|buffer|tokens|tokenizer|vocab|batch|samples"
    r"|stats|metrics|losses|history|results|args|config|processed)(?![a-z])(?![-_=]?size|=)"
)
_FOLDER_OF_DATA = re.compile(r"(?i)(?:.*[-_])?(?:cache|features|embeddings|latents|(?:pre)?processed|samples)")
# Each of these is one of the many files of a checkpoint that is a folder.
_PART_OF_FOLDER = re.compile(r"\.distcp$|-\d{5}-of-\d{5}\.(?:safetensors|bin)$")
# Orbax and TensorFlow write one of these into a checkpoint's folder, and name nothing below it as weights.
FOLDER_MARKS = frozenset({"_CHECKPOINT_METADATA", "_METADATA", "saved_model.pb"})
_TENSORFLOW_SHARD = re.compile(r"\.data-\d{5}-of-\d{5}$")
_FOLDER_OF_ONE_STEP = re.compile(r"(?i)(?:(?:checkpoint|ckpt|(?:global_)?step|epoch|iter)[-_=]?\d+[-_]?)+|.+\.ckpt")
# `checkpoint-500` is the Trainer's name for a step, but a file such as `checkpoint-5.pt` may count epochs.
_STEP_IN_NAME = re.compile(r"(?i)(?<![a-z])(?:step|iter(?:ation)?)[-_=]?(\d{1,12})|^checkpoint-(\d{1,12})$")
_UNFINISHED = re.compile(r"\.orbax-checkpoint-tmp|^tmp-checkpoint-|_temp$")
_OF_SOFTWARE = frozenset({"site-packages", "dist-packages", "node_modules", "__pycache__"})
_MAY_HOLD_CHECKPOINTS = re.compile(r"(?i)model|checkpoint|ckpt|weights|snapshot|save|out|result|runs?\b|exp|logs?\b")


def holds_weights(folder_name: str, name: str) -> bool:
    """Decides whether a file is a checkpoint, or a part of one that has weights."""
    if name in FOLDER_MARKS or _TENSORFLOW_SHARD.search(name):
        return True
    if _WEIGHTS_SUFFIX.search(name):
        is_other = _SAYS_OTHER_CONTENT.search(name) or _FOLDER_OF_DATA.fullmatch(folder_name)
        return bool(not is_other or _SAYS_MODEL.search(name) or name.endswith(".ckpt"))
    is_named_as_model = _SAYS_MODEL.search(name) or _SAYS_MODEL.search(folder_name)
    return bool(_GENERAL_SUFFIX.search(name) and is_named_as_model and not _SAYS_OTHER_CONTENT.search(name))


def checkpoint_of(file: str) -> str:
    """Returns the path by which the job would load the checkpoint that a file of weights belongs to."""
    *folders, name = file.split("/")
    # DeepSpeed's global_step500 lies in the Trainer's checkpoint-500, so the outer one comes first.
    for depth in range(max(0, len(folders) - 3), len(folders)):
        if is_folder_of_one_step(folders[depth]):
            return "/".join(folders[: depth + 1])
    if name in FOLDER_MARKS or _PART_OF_FOLDER.search(name):
        return "/".join(folders)
    return _TENSORFLOW_SHARD.sub("", file)


def step_of(path: str) -> int | None:
    """Returns the step that a checkpoint's name gives."""
    match = _STEP_IN_NAME.search(path.rpartition("/")[2])
    return int(match[1] or match[2]) if match else None


def is_folder_of_one_step(folder_name: str) -> bool:
    return bool(_FOLDER_OF_ONE_STEP.fullmatch(folder_name))


def numbers_of(folder_name: str) -> list[int]:
    """Returns the numbers that tell which of two folders of one step is the later. Orbax's name is a bare step."""
    is_numbered = folder_name.isdecimal() or is_folder_of_one_step(folder_name)
    return list(map(int, re.findall(r"\d+", folder_name))) if is_numbered else []


def is_worth_searching(folder_name: str) -> bool:
    return not (folder_name.startswith(".") or folder_name in _OF_SOFTWARE or _UNFINISHED.search(folder_name))


def is_likely_place(folder_name: str) -> bool:
    return bool(_MAY_HOLD_CHECKPOINTS.search(folder_name))


def may_hold_earlier_weights(path: str) -> bool:
    """Many recipes keep the best weights in memory, and write them at the end."""
    return "best" in path.rpartition("/")[2].lower()
