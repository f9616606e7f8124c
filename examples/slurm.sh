#!/bin/sh
#SBATCH --time=48:00:00
# Gives the allocation back when the job hangs. trainwatch goes after srun, on the node where the work is done.
srun trainwatch run --on stall=stop --out "runs/$SLURM_JOB_ID" -- python train.py
status=$?
[ "$status" -eq 124 ] && trainwatch report "runs/$SLURM_JOB_ID"
exit "$status"
