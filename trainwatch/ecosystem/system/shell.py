"""Shells, and the small programs that a command line puts around a job."""

from trainwatch.ecosystem.software import AFTER_CLIENT, Software
from trainwatch.ecosystem.system import linux

OUTPUT_COPIERS = ("tee", "cat", "ts", "multilog", "rotatelogs")  # These write a job's output to a log for it.

# A shell prints the description of the signal that ended its child, as in "run.sh: line 3: 4312 Killed  python x.py".
# It may also follow srun's "task 0: ", or the end of a progress bar.
SIGNAL_REPORT = (
    rf"(?:^|line \d+: +\d+ |task \d+: |[\]%] ?)({linux.ANY_SIGNAL_DESCRIPTION})(?: \(core dumped\))?"
    r"(?:$|\s{2,}\S| (?:python|torchrun))"
)

SOFTWARE = Software(
    "shell",
    # These run the job as another user, whose processes trainwatch may not read.
    clients=dict.fromkeys(["sudo", "su", "doas", "pkexec", "runuser"], AFTER_CLIENT),
    refusals=(r": (?:command )?not found$", r": unbound variable$", r": bad interpreter", r": syntax error"),
)
