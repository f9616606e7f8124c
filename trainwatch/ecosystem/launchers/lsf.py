"""IBM Spectrum LSF."""

from trainwatch.ecosystem import signatures
from trainwatch.ecosystem.software import AFTER_CLIENT, IN_BATCH_SCRIPT, Software

SOFTWARE = Software(
    "lsf",
    clients={"bsub": IN_BATCH_SCRIPT, "jsrun": AFTER_CLIENT},
    errors={r"TERM_MEMLIMIT": signatures.OOM_KILL, r"TERM_RUNLIMIT": signatures.TIME_LIMIT},
)
