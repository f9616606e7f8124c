"""mpirun and mpiexec, of Open MPI and of MPICH."""

from trainwatch.ecosystem.software import Layer, RankVariables, Software

SOFTWARE = Software(
    "mpi",
    layer=Layer.MPI,
    ranks=(RankVariables("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"), RankVariables("PMI_RANK", "PMI_SIZE")),
    line_prefixes=(r"\[\d+,(\d{1,6})\]<std(?:out|err)>: ?",),  # `mpirun --tag-output` prints this.
    exit_reports=(r"process rank (?P<rank>\d{1,6}) with PID \d+ on node \S+ exited on signal (?P<signal>\d{1,2})",),
)
