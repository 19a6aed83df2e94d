#!/usr/bin/env bash
# Trains under Slurm for as many time slots as it takes. The arguments go to trainhost:
#
#     sbatch examples/slurm.sh --config run.json --output /shared/runs/first
#
# Five minutes before the time limit Slurm warns the ranks, which save and stop. The job then goes
# back into the queue, and the same command resumes from the checkpoint.
#
#SBATCH --job-name=trainhost
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=8
#SBATCH --gpus-per-node=8
#SBATCH --cpus-per-task=8
#SBATCH --time=4:00:00
#SBATCH --signal=USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append
set -u

# The ranks end each other, so that all can finish saving. --wait is for one that is beyond that.
srun --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" --kill-on-bad-exit=0 --wait=60 \
    "${TRAINHOST:-trainhost}" "$@"
status=$?

if ((status == 128 + $(kill -l USR1))); then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
