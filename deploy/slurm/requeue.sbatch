#!/bin/bash
# A job that outlasts its time limit. Status 75 means that it stopped with work left, and the same
# line resumes it from sweep.inspan/.
#SBATCH --nodes=2
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --time=1:00:00
#SBATCH --no-kill
#SBATCH --requeue
#SBATCH --open-mode=append

most_requeues=20

inspan run --name sweep --array 1-100 -- ./simulate {} >results.txt
status=$?
if ((status == 75 && ${SLURM_RESTART_COUNT:-0} < most_requeues)); then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
