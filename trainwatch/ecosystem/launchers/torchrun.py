"""torchrun, which is also run as torch.distributed.run and torch.distributed.launch."""

from trainwatch.ecosystem import signatures
from trainwatch.ecosystem.signatures import Priority, Signature
from trainwatch.ecosystem.software import NAME, RankVariables, Software

# When a rank fails, torchrun raises this error. Its message is a summary with one entry for each rank that failed.
SUMMARY_ERROR = "ChildFailedError"
FIRST_FAILURE_HEADER = "Root Cause (first"
OTHER_FAILURES_HEADER = "Failures:"
EXIT_CODE_FIELD = "exitcode"
SUMMARY_FIELD = rf"(rank|{EXIT_CODE_FIELD}) +: (-?\d{{1,6}})\b"
RANK_PID = r"\(pid: (\d{1,9})\)"

SOFTWARE = Software(
    "torchrun",
    launchers=("torchrun", "torch.distributed.run", "torch.distributed.launch"),
    ranks=(RankVariables("RANK", "WORLD_SIZE"),),
    line_prefixes=(r"\[default(\d{1,6})\]: ?",),
    host_mentions=(rf"(?:--(?:master[-_]addr|rdzv[-_]endpoint)[= ]|MASTER_ADDR=){NAME}",),
    errors={
        r"SignalException": Signature(
            "unknown",
            f"The launcher received a signal. {signatures.ASK_WHO_SENT_SIGNAL}",
            Priority.LAUNCHER_SIGNALLED,
            "cascade",
            is_about_peer=True,
        ),
        SUMMARY_ERROR: signatures.CHILD_FAILED,
    },
    exit_reports=(r"failed \(exitcode: (?P<status>-?\d{1,3})\) local_rank",),
    signal_mentions=(r"got signal: (\d{1,2})",),
)
