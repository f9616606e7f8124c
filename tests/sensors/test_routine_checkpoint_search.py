"""The short searches between two full ones still find the newest checkpoint, however many came before it."""

import os
import time
from types import SimpleNamespace

import pytest

from trainwatch.model.effects import FindCheckpoints
from trainwatch.parse.redact import Redactor
from trainwatch.sensors import checkpoints

OF_THE_TRAINER = ["model.safetensors", "optimizer.pt", *(f"{name}.json" for name in "abcdefgh")]
BEGAN_AT = time.time() - 10_000


@pytest.mark.parametrize(
    ("checkpoint", "files", "count"),
    [
        ("out/checkpoint-{}", [f"out/checkpoint-{{}}/{name}" for name in OF_THE_TRAINER], 80),
        ("out/{}", [f"out/{{}}/{name}" for name in ["_CHECKPOINT_METADATA", *"abcdefghi"]], 80),
        ("out/model-{}.pt", ["out/model-{}.pt", *(f"out/{name}-{{}}.png" for name in "abcdefghi")], 80),
        ("out/model-{}.pt", ["out/model-{}.pt"], 3),
    ],
    ids=["the Trainer's folders", "Orbax's folders", "files among pictures", "a few files"],
)
def test_the_newest_of_many_checkpoints_is_found(tmp_path, monkeypatch, checkpoint, files, count):
    def save(step):
        for file in files:
            path = tmp_path / file.format(step)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("weights")
            os.utime(path, (BEGAN_AT + step, BEGAN_AT + step))

    def newest():
        answer = search.answer(FindCheckpoints(BEGAN_AT, None, str(tmp_path), (), is_routine=True))
        return [each.path for each in answer.found[-1:]]

    # Only the first search is a full one, and a busy machine cuts none short.
    monkeypatch.setattr(checkpoints, "ROUTINE_SHARE", 1e-12)
    monkeypatch.setattr(checkpoints, "ROUTINE_WITHIN_S", 600)
    folders, tree = SimpleNamespace(root="", paths=[]), SimpleNamespace(living=[])
    search = checkpoints.CheckpointSearch(SimpleNamespace(folders=folders, tree=tree, redactor=Redactor()))
    for step in range(1, count):
        save(step)
    for step in (count, count + 10, 1000):
        save(step)
        assert newest() == [str(tmp_path / checkpoint.format(step))]
