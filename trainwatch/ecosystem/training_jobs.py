"""Tells a process that trains from one that has loaded a framework for some other purpose."""

import re

from trainwatch.ecosystem.packages import framework_in
from trainwatch.ecosystem.processes import is_launcher, is_sidecar

# These train too, but nothing else in trainwatch depends on whether they are loaded.
_OTHER_LIBRARIES = {
    b"/libxgboost": "xgboost",
    b"/lib_lightgbm": "lightgbm",
    b"/_catboost": "catboost",
    b"/libpaddle": "paddle",
    b"/libmxnet": "mxnet",
    b"/sklearn/": "sklearn",
}
# Browsers, video encoders and inference servers use CUDA too. A compiled program that trains has one of these as well.
TRAINING_LIBRARY = re.compile(rb"/lib(?:torch|tensorflow|cudnn|nccl)")

# These import the user's packages to install, check, document, serve or display them.
_TOOLS = re.compile(
    r"""pip[\d.]* | setup\.py | _in_process\.py | build | conda | pytest | py\.test | unittest | mypy | dmypy | pylint
    | pylsp | pyls | jedi-language-server | lsp_(?:server|runner)\.py | run-jedi-language-server\.py | pydoc[\d.]*
    | sphinx(?:-\w+)? | mkdocs | tensorboard(?:\.main)? | mlflow | jupyter(?:[-_]?(?:lab|notebook|server|hub.*))?
    | nvitop | gpustat | uvicorn | gunicorn | flask | streamlit | gradio | vllm(?:\..+)? | VLLM::.* | sglang[.:].+
    | trainwatch""",
    re.VERBOSE,
)
# These are their helpers, and processes that wait for work. Each is known by a part of its command line.
_HELPERS = re.compile(
    r"""/jedi/inference/ | /_inductor/compile_worker/ | /pip/__pip-runner__ | /(?:pytest|pip|tensorboard)/__main__\.py
    | vscode_pytest | _jb_pytest_runner | /helpers/generator3/ | \[pytest-xdist | import\ setuptools
    | exec\(eval\(sys\.stdin\.readline | ^ray::IDLE""",
    re.VERBOSE,
)
# These start the ranks or workers of one job, without being Python scripts.
_COMPILED_LAUNCHERS = frozenset("mpirun mpiexec mpiexec.hydra hydra_pmi_proxy orterun orted prterun prted".split())
# These run one command in an environment. Unlike a launcher's, their pid and name say nothing about the job.
_WRAPPERS = frozenset({"conda", "mamba", "poetry", "pipenv", "pdm", "hatch"})
NOTEBOOK_VARIABLE = "JPY_SESSION_NAME"  # Jupyter Server gives a kernel its notebook's path in this.
# The ranks of one job agree on these, however they were started.
RENDEZVOUS_VARIABLES = ("MASTER_ADDR", "MASTER_PORT", "WORLD_SIZE")


def training_library_in(maps: bytes) -> str | None:
    """Returns the library that a Python would train with, given the contents of its /proc/PID/maps."""
    return framework_in(maps) or next((name for path, name in _OTHER_LIBRARIES.items() if path in maps), None)


def is_tool(script: str, command_line: str) -> bool:
    """Decides whether a process is no training job, whatever it has loaded."""
    is_named = _TOOLS.fullmatch(script) or (is_sidecar(script) and not script.endswith(".py"))
    return bool(is_named or _HELPERS.search(command_line))


def starts_ranks(script: str) -> bool:
    """Decides whether all that a process starts belongs to one job."""
    return script in _COMPILED_LAUNCHERS or (is_launcher(script) and script not in _WRAPPERS)
