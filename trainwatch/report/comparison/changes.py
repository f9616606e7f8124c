"""Finds what differs in how two runs were made. What only one of them recorded is not a difference."""

import difflib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import zip_longest

from trainwatch.model import words
from trainwatch.model.comparison import Changes, FileChange, Texts
from trainwatch.model.gpus import model_in_title
from trainwatch.model.packages import by_canonical_name
from trainwatch.model.setup import Machine
from trainwatch.parse.workload_changes import announced_in
from trainwatch.report.comparison.stored_run import StoredRun, counterparts

CONTEXT_LINES = 2
MAX_DIFF_LINES = 2000  # This is for each file.
COMMIT_DIGITS = 10

BATCH_SIZE = "batch size"
_BATCH_SIZES = (BATCH_SIZE, "accumulation")
_SIZES_OF_A_STEP = (*_BATCH_SIZES, "sequence length", "input size")
_OPTION = re.compile(r"--?[A-Za-z]")
_SHORT_FOR_BATCH_SIZE = re.compile(r"(?i)(?:^|(?<=[\s(,-]))batch(?= *[=:]? *\d)")
_DEFAULT_OF_AN_OPTION = re.compile(r"""["'],.*\bdefault(?= *=)""")
_OF_EVALUATION = re.compile(r"(?i)(?<![a-z])(?:eval|val|valid|validation|test)(?![a-z])")


def changes_between(a: StoredRun, b: StoredRun) -> Changes:
    changes = Changes(arguments=_arguments(a, b), files=list(_files(a, b)))
    commits = a.now.job.git_commit, b.now.job.git_commit
    if commits[0] and commits[1] and commits[0] != commits[1]:
        changes.commit = commits[0][:COMMIT_DIGITS], commits[1][:COMMIT_DIGITS]
    has_setups = bool(a.context.setup and b.context.setup)
    packages = _packages(a, has_setups), _packages(b, has_setups)
    changes.packages = _differing(*packages, counts_absence=has_setups)
    changes.environment = _differing(a.setup.environment, b.setup.environment, True) if has_setups else {}
    changes.machine = _differing(_machine(a), _machine(b), counts_absence=False)
    compared_files = sum(bool(a.digests.get(old) and b.digests.get(new)) for old, new in counterparts(a, b).items())
    is_same = {
        "the arguments": not changes.arguments,
        words.count(compared_files, "file"): compared_files and not changes.files,
        words.count(len(packages[0].keys() & packages[1].keys()), "package"): all(packages) and not changes.packages,
        "the variables that bear on speed": has_setups and not changes.environment,
        "the machine" if has_setups else "the host": not changes.machine,
    }
    changes.unchanged = [name for name, holds in is_same.items() if holds]
    return changes


def sizes_of_a_step(a: StoredRun, b: StoredRun, changes: Changes) -> dict[str, Texts]:
    """Returns what differs in how much work one step is, such as {"batch size": ("32", "64")}.

    What a job prints is surer than its arguments, and those are surer than its code, whose defaults they replace.
    """
    diff = [line for change in changes.files for line in change.lines]
    sources = [
        [_sizes_in(line[1:] for line in diff if line.startswith(sign)) for sign in "-+"],
        [_sizes_in(run.now.job.command, True) | _sizes_in(run.setup.command, True) for run in (a, b)],
        # A printed length or resolution may be that of one batch, and differ by chance.
        [{name: size for name, size in run.now.workload.items() if name in _BATCH_SIZES} for run in (a, b)],
    ]
    sizes: dict[str, Texts] = {}
    for number, (old, new) in enumerate(sources):
        for name in _SIZES_OF_A_STEP:
            # An argument that only one run has stands against a default, which is not known.
            if (name in old and name in new) or (number == 1 and (name in old or name in new)):
                sizes[name] = old.get(name), new.get(name)
    sizes["number of ranks"] = str(a.now.job.ranks or 1), str(b.now.job.ranks or 1)
    return {name: pair for name, pair in sizes.items() if pair[0] != pair[1]}


def _sizes_in(texts: Iterable[str], is_command: bool = False) -> dict[str, str]:
    sizes: dict[str, str] = {}
    for text in _options(list(texts)) if is_command else texts:
        for part in _DEFAULT_OF_AN_OPTION.sub("", text.partition("#")[0]).split(", "):
            if not _OF_EVALUATION.search(part):
                sizes |= announced_in(_SHORT_FOR_BATCH_SIZE.sub("batch_size", part))
    return sizes


def _arguments(a: StoredRun, b: StoredRun) -> list[Texts]:
    changed = _changed_options(a.now.job.command, b.now.job.command)
    # A worker that a library starts has no script, and its arguments differ in every run.
    if all(any(word.endswith(".py") for word in run.setup.command) for run in (a, b)):
        changed += _changed_options(a.setup.command[1:], b.setup.command[1:])
    return list(dict.fromkeys(changed))


def _changed_options(old_command: Sequence[str], new_command: Sequence[str]) -> list[Texts]:
    """Pairs options by their name, in whatever order they were given, and other words by their position."""
    old, new = _options(old_command), _options(new_command)
    for option in list(old):
        if option in new:
            old.remove(option)
            new.remove(option)
    changed: list[Texts] = []
    for name in dict.fromkeys(map(_name_of, [*old, *new])):
        in_old, in_new = ([option for option in side if _name_of(option) == name] for side in (old, new))
        changed += zip_longest(in_old, in_new)
    return changed


def _options(command: Sequence[str]) -> list[str]:
    """Joins each option with its values, so that `--lr=1` and `--lr 1` are the same."""
    options: list[str] = []
    for word in command:
        if _OPTION.match(word):
            options.append(word.replace("=", " ", 1))
        elif options and _OPTION.match(options[-1]) and not word.endswith(".py") and "=" not in word:
            options[-1] += f" {word}"
        else:
            options.append(word)
    return options


def _name_of(option: str) -> str:
    if _OPTION.match(option):
        return option.partition(" ")[0]
    return option.partition("=")[0] if "=" in option else ""


def _files(a: StoredRun, b: StoredRun) -> Iterator[FileChange]:
    pairs = counterparts(a, b)
    for old, new in pairs.items():
        if a.digests.get(old) and b.digests.get(new) and a.digests[old] != b.digests[new]:
            lines = _diff(a.code[old], b.code[new]) if old in a.code and new in b.code else []
            yield FileChange((a.short(old), b.short(new)), lines[:MAX_DIFF_LINES], len(lines[MAX_DIFF_LINES:]))
    if a.setup.files and b.setup.files:
        yield from (FileChange((a.short(path), None)) for path in a.digests if path not in pairs)
        yield from (FileChange((None, b.short(path))) for path in b.digests if path not in pairs.values())


def _diff(old: str, new: str) -> list[str]:
    old_lines, new_lines = (text.removesuffix("\n").split("\n") for text in (old, new))
    # The first two lines would name the files.
    return list(difflib.unified_diff(old_lines, new_lines, n=CONTEXT_LINES, lineterm=""))[2:]


def _packages(run: StoredRun, in_full: bool) -> dict[str, str]:
    python = run.now.job.python.partition(" ")[0]
    packages = run.setup.packages if in_full else by_canonical_name(run.now.job.packages)
    return ({"Python": python} if python[:1].isdigit() else {}) | dict(sorted(packages.items()))


def _machine(run: StoredRun) -> dict[str, str]:
    job, machine = run.now.job, run.setup.machine or Machine()
    models = [model_in_title(gpu.name) or gpu.name for gpu in run.now.gpus]
    facts = {
        "host": job.host,
        "system": job.system,
        "cpu": machine.cpu,
        "cores": machine.cores,
        "memory": machine.memory_bytes and words.size(machine.memory_bytes),
        "gpus": ", ".join(f"{models.count(model)} x {model}" for model in sorted(set(models))) or "none",
        "driver": job.driver,
    }
    if run.setup.machine:
        facts["cpu_quota"] = f"{machine.quota_cores:g} cores" if machine.quota_cores else "none"
        facts["memory_limit"] = words.size(machine.memory_limit_bytes) if machine.memory_limit_bytes else "none"
    return {name: str(value) for name, value in facts.items() if value}


def _differing(old: Mapping[str, str], new: Mapping[str, str], counts_absence: bool) -> dict[str, Texts]:
    names = [name for name in {**old, **new} if counts_absence or (name in old and name in new)]
    return {name: (old.get(name), new.get(name)) for name in names if old.get(name) != new.get(name)}
