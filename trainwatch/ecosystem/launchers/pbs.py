"""PBS and Torque."""

from trainwatch.ecosystem import signatures
from trainwatch.ecosystem.software import AFTER_CLIENT, IN_BATCH_SCRIPT, Software

SOFTWARE = Software(
    "pbs",
    # aprun starts the tasks of a batch job on Cray machines.
    clients={"qsub": IN_BATCH_SCRIPT, "aprun": AFTER_CLIENT},
    errors={r"job killed: v?mem": signatures.OOM_KILL, r"job killed: walltime": signatures.TIME_LIMIT},
)
