import itertools
import random

import pytest

from trainwatch.parse.lines import LineSplitter
from trainwatch.parse.redact import Redactor
from trainwatch.parse.user_code import is_users
from trainwatch.sensors import ptrace


def test_lines_do_not_depend_on_how_the_bytes_were_cut():
    data = "one\r\n\x1b[31mtwo é\x1b[0m\n 1%|█\r 2%|█\rlast\n".encode()
    chance = random.Random(1)
    for _ in range(200):
        cuts = [0, *sorted(chance.sample(range(1, len(data)), 4)), len(data)]
        splitter = LineSplitter()
        lines = [line for start, end in itertools.pairwise(cuts) for line in splitter.feed(data[start:end])]
        assert lines == ["one", "two é", " 1%|█", " 2%|█", "last"]


def test_a_flood_is_thinned_but_keeps_its_odd_line_and_its_end():
    flood = b"".join(b"step %d\n" % n if n != 500 else b"it broke\n" for n in range(10000))
    assert LineSplitter().feed(flood) == ["step 0", "it broke", *(f"step {n}" for n in range(9994, 10000))]


def test_any_bytes_give_short_lines_that_cannot_steer_a_terminal():
    chance, splitter, redactor = random.Random(2), LineSplitter(), Redactor()
    lines = [line for _ in range(100) for line in splitter.feed(chance.randbytes(chance.randrange(3000)))]
    assert lines
    for line in map(redactor.text, lines):
        assert "\x1b" not in line and len(line) < 3000


@pytest.mark.parametrize(
    "line",
    [
        "password=hunter22",
        '{"api_key": "hunter22"}',
        "Authorization: Bearer hunter22",
        "https://me:hunter22@example.org/x",
        "https://example.org/x?X-Amz-Signature=hunter22&y=1",
        "running --hf-token hunter22",
        "HF_TOKEN_WRITE=hunter22",
        "OPENAI_KEY2=hunter22",
        "AWS_SECRET_ACCESS_KEY      : hunter22",
        "| password | hunter22 |",
    ],
)
def test_secrets_are_hidden(line):
    assert "hunter22" not in Redactor().text(line)


@pytest.mark.parametrize(
    "line",
    [
        "step 5 tokens=1024 loss 0.3",
        "forward pass: 0.3s",
        "token_file=/a/b",
        "class BertForSequenceClassificationWithPooling",
    ],
)
def test_ordinary_text_is_not(line):
    assert Redactor().text(line) == line


@pytest.mark.parametrize(
    ("file", "users"),
    [
        ("/job/train.py", True),
        ("/job/torch/train.py", True),
        ("/env/lib/python3.11/site-packages/tqdm/std.py", False),
        ("/usr/lib/python3.11/queue.py", False),
        ("/src/pytorch/torch/nn/modules/module.py", False),
        ("/tmp/torchinductor_x/ab/c.py", False),
        ("<frozen importlib._bootstrap>", False),
    ],
)
def test_the_users_code(file, users):
    assert is_users(file) == users


@pytest.mark.parametrize(
    ("scope", "uid", "attached", "fix"),
    [
        (b"1", 1000, True, "attach 7"),
        (b"1", 1000, False, "Leave the probe on"),
        (b"2", 1000, False, "ptrace_scope=0"),
        (b"3", 0, False, "reboot"),
        (b"0", 0, False, "SYS_PTRACE"),
    ],
)
def test_the_fix_for_denied_stacks_fits_the_machine(monkeypatch, scope, uid, attached, fix):
    monkeypatch.setattr(ptrace.procfs, "read", lambda path: scope if "yama" in path else b"Uid:\t%d" % uid)
    monkeypatch.setattr(ptrace.os, "geteuid", lambda: uid)
    assert fix in ptrace.fix_for_denial(7, attached)
