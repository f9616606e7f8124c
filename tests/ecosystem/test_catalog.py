"""The files of trainwatch/ecosystem are well formed, and say each thing once."""

import re
import subprocess
import sys
from collections import Counter

import pytest

from trainwatch.ecosystem import environment, job_ids, output, packages
from trainwatch.ecosystem.catalog import all_software
from trainwatch.ecosystem.errors import signal_in, signature_of, topic_of
from trainwatch.ecosystem.keywords import keywords_of
from trainwatch.ecosystem.tags import ErrorTopic, LineTag, Tag

TABLES = ["frames", "lines", "error_topics"]
PATTERNS = [*TABLES, "source_trees", "generated_files", "sidecars", "compilers", "communication_threads"]
PATTERNS += ["line_prefixes", "errors", "abort_messages", "exit_reports", "signal_mentions", "refusals"]
PATTERNS += ["host_mentions", "user_mentions"]
NAMES = ["packages", "training_calls", "point_to_point", "operators", "launchers", "clients", "loader_workers"]
NAMES += ["ranks", "message_starts", "containers", "summary_starts", "websites"]


def facts(field):
    values = [getattr(software, field) for software in all_software()]
    if field in TABLES:
        values = [patterns for table in values for patterns in table.values()]
    # A tuple that has lost its comma is a string, whose letters would each be a fact.
    assert not any(isinstance(value, str) for value in values)
    return [fact for value in values for fact in value]


@pytest.mark.parametrize("field", PATTERNS)
def test_every_pattern_compiles_beside_others_and_needs_some_text(field):
    for pattern in facts(field):
        assert not re.compile(f"other|{pattern}").search(""), pattern


@pytest.mark.parametrize("field", PATTERNS + NAMES)
def test_no_fact_stands_twice(field):
    assert [fact for fact, count in Counter(facts(field)).items() if count > 1] == []


def test_no_two_files_have_one_name():
    assert len({software.name for software in all_software()}) == len(all_software())


@pytest.mark.parametrize(("field", "tags"), [("frames", Tag), ("lines", LineTag), ("error_topics", ErrorTopic)])
def test_every_tag_is_given_to_something(field, tags):
    given = [key for software in all_software() for key in getattr(software, field)]
    assert [
        tag for tag in tags if not any(key is tag or (tags is not ErrorTopic and tag in key) for key in given)
    ] == []


def test_one_launcher_can_be_imported_without_the_others_or_any_dependency():
    code = "import sys, trainwatch.ecosystem.launchers.slurm; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert [name for name in loaded if re.search(r"launchers\.|libraries|msgspec|pkgutil|dataclasses", name)] == [
        "trainwatch.ecosystem.launchers.slurm"
    ]


@pytest.mark.parametrize(
    ("pattern", "keywords"),
    [
        (r"Detected \d+ oom[-_]kill event", ["kill event"]),
        (r"what\(\): +(.+)", ["what(): "]),
        (r"first one|second (?:a much longer choice|other)", ["first one", "second "]),
        (r"colou?rs", ["colo"]),
        (r"no errors{0,1}", ["no error"]),
        (r"[(|\]]abc\x41z", ["abc"]),
        (r"(?i:any case)", [""]),
    ],
)
def test_keywords_are_what_a_match_cannot_lack(pattern, keywords):
    assert keywords_of(pattern) == keywords


def test_no_failure_keyword_is_so_short_that_ordinary_lines_have_it():
    assert min(map(len, output.failure_keywords())) >= 6


@pytest.mark.parametrize(
    ("winner", "loser"),
    [
        ("Detected 1 oom_kill event", "*** JOB 7 ON n1 CANCELLED AT 12:00 DUE TO TIME LIMIT ***"),
        ("CANCELLED AT 12:00 DUE TO TIME LIMIT", "*** JOB 7 ON n1 CANCELLED AT 12:00"),
        ("Watchdog caught collective operation timeout", "NCCL communicator was aborted"),
        ("Cuda failure 2 'out of memory'", "NCCL error"),
        ("CUBLAS_STATUS_ALLOC_FAILED", "CUBLAS_STATUS_NOT_INITIALIZED"),
        ("unable to write to file </torch_1_2>", "No space left on device"),
        ("No space left on device", "PytorchStreamWriter failed writing"),
        ("out of shared memory", "DataLoader worker (pid 7) is killed by signal: Bus error"),
        ("device-side assert triggered", "CUDNN_STATUS_EXECUTION_FAILED"),
        ("Duplicate GPU detected", "NCCL error"),
        ("ncclRemoteError", "NCCL error"),
        ("Connection reset by peer", "ProcessRaisedException"),
    ],
)
def test_a_cause_wins_over_its_effect_wherever_it_stands_in_the_text(winner, loser):
    assert signature_of(loser) not in (None, signature_of(winner))
    assert signature_of(f"{winner}\n{loser}") == signature_of(f"{loser}\n{winner}") == signature_of(winner)


@pytest.mark.parametrize(
    ("text", "signal"),
    [
        ("DataLoader worker (pid 7) is killed by signal: Bus error. It is possible", 7),
        ("process 1 terminated with signal SIGKILL", 9),
        ("Command 'x' died with <Signals.SIGSEGV: 11>.", 11),
        ("Process 12 got signal: 15", 15),
        ("the signal is weak", None),
    ],
)
def test_a_signal_is_found_by_its_number_name_or_description(text, signal):
    assert signal_in(text) == signal


def test_an_error_about_the_gpu_and_memory_is_about_the_gpu():
    texts = ["CUDA: not enough memory", "MemoryError", "can't start new thread", "KeyError: 'ECCENTRIC'"]
    assert list(map(topic_of, texts)) == [ErrorTopic.GPU, ErrorTopic.HOST_MEMORY, ErrorTopic.THREADS, None]


@pytest.mark.parametrize(
    ("variables", "job_id"),
    [
        ({"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0", "PMIX_NAMESPACE": "a", "TORCHELASTIC_RUN_ID": "b"}, "slurm-7.0"),
        ({"LSB_JOBID": "7", "PMIX_NAMESPACE": "a"}, "lsf-7"),
        ({"PMIX_NAMESPACE": "a", "TORCHELASTIC_RUN_ID": "b"}, "mpi-a"),
        ({"TORCHELASTIC_RUN_ID": "b"}, "torchrun-b"),
        ({"TORCHELASTIC_RUN_ID": "none"}, None),
    ],
)
def test_the_outermost_launcher_names_the_job(variables, job_id):
    assert job_ids.job_id_in(variables) == job_id


def test_the_innermost_launcher_names_the_rank_and_a_local_rank_counts_on_the_first_node_only():
    names = ["RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "LOCAL_RANK"]
    assert [variables.rank for variables in environment.rank_variables({})] == names
    assert [variables.rank for variables in environment.rank_variables({"NODE_RANK": "1"})] == names[:-1]


def test_tasks_are_told_by_their_variables():
    assert [job_ids.is_later_task({"SLURM_PROCID": number}) for number in "01"] == [False, True]
    assert [variables.world_size for variables in environment.task_variables({"SLURM_PROCID": "0"})] == ["SLURM_NTASKS"]
    assert environment.task_variables({"RANK": "0"}) == []


def test_a_process_with_several_frameworks_is_taken_to_train_with_the_likeliest():
    jax, tensorflow, torch = b"/jaxlib/xla.so\n", b"/libtensorflow_cc.so\n", b"/libtorch_cpu.so\n"
    maps = [jax + tensorflow + torch, jax + tensorflow, jax, b"/libc.so\n"]
    assert list(map(packages.framework_in, maps)) == ["torch", "tensorflow", "jax", None]


def test_slurms_job_id_wins_over_those_of_other_schedulers():
    variables = {"SLURM_JOB_ID": "1", "SLURM_STEP_ID": "0", "PBS_JOBID": "2", "LSB_JOBID": "3"}
    assert job_ids.job_id_in(variables) == "slurm-1.0"
