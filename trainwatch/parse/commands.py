"""What a command line says about a process."""

import re
from collections.abc import Sequence

SHELLS = {"sh", "bash", "dash", "zsh", "ksh", "fish", "csh", "tcsh", "ash"}
_LAUNCHERS = {"torchrun", "torch.distributed.run", "torch.distributed.launch", "accelerate", "deepspeed", "conda"}
_LAUNCHERS |= {"deepspeed.launcher.launch", "horovodrun", "poetry", "pipenv", "pdm", "hatch", "mamba"}
_SIDECARS = re.compile(r"resource_tracker|semaphore_tracker|tensorboard|wandb[ -](?:service|core)|torch_shm_manager")
_OUR_SCRIPTS = ("relay.py", "witness.py", "deputy.py")
_COMPILERS = re.compile(r"cc1(?:plus)?|g?cc|[gc]\+\+|clang.*|nvcc|cicc|ptxas|ld(?:\.\w+)?|as|ninja|rustc")
_CONTAINER = "inside the container, in front of the training command"
_CLIENTS = {
    **dict.fromkeys(["sudo", "su", "doas", "pkexec", "runuser"], "after it: {0} trainwatch run -- COMMAND"),
    **dict.fromkeys(["docker", "podman", "nerdctl", "docker-compose", "kubectl"], _CONTAINER),
    **dict.fromkeys(["srun", "jsrun", "aprun"], "after it: {0} trainwatch run -- COMMAND"),
    **dict.fromkeys(["sbatch", "qsub", "bsub"], "in the batch script, in front of the training command"),
    **dict.fromkeys(["ssh", "pdsh", "mosh"], "on the other machine: {0} HOST trainwatch run -- COMMAND"),
}


def program(command: Sequence[str]) -> str:
    return command[0].rpartition("/")[2].lstrip("-") if command else ""


def script(command: Sequence[str]) -> str:
    """The script or module that an interpreter runs; for anything else, the program."""
    name = program(command)
    if not (name.startswith(("python", "pypy")) or name in SHELLS):
        return name
    words = iter(command[1:])
    for word in words:
        if word in ("-c", "-"):
            break
        if word in ("-W", "-X", "-o"):
            next(words, None)
        elif not word.startswith("-"):
            return word.rpartition("/")[2]
    return name


def is_launcher(command: Sequence[str]) -> bool:
    return script(command) in _LAUNCHERS or "trainwatch-front" in command


def is_sidecar(command: Sequence[str]) -> bool:
    """It serves the job for as long as that runs, and training never waits for it."""
    if "trainwatch-analyser" in command or ("-I" in command and script(command) in _OUR_SCRIPTS):
        return True
    inline = command[command.index("-c") + 1 :][:1] if "-c" in command else []
    return bool(_SIDECARS.match(script(command)) or any("_tracker import main" in each for each in inline))


def is_compiler(name: str) -> bool:
    return bool(_COMPILERS.fullmatch(name))


def where_trainwatch_belongs(command: Sequence[str]) -> str | None:
    """For a client, whose work happens in processes that are not its own or not ours to read."""
    name = script(command)
    return _CLIENTS[name].format(name) if name in _CLIENTS else None


def is_fork_server(command: Sequence[str]) -> bool:
    return any("multiprocessing.forkserver" in word for word in command)
