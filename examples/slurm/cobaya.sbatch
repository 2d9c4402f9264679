#!/bin/bash
# Four Cobaya chains with real CAMB, one on each rank, and the odds from them.
#   cobaya-install ../cobaya/camb.yaml --packages-path packages
#   sbatch cobaya.sbatch
# Submit it again to resume.
#SBATCH --job-name=nuodds-cobaya
#SBATCH --ntasks=4
#SBATCH --cpus-per-task=8
#SBATCH --mem-per-cpu=1G
#SBATCH --time=48:00:00

set -euo pipefail
# Activate here the environment that holds nuodds[cobaya,mpi], with mpi4py built on the cluster's MPI.
export OMP_NUM_THREADS="$SLURM_CPUS_PER_TASK"

# Without `--bind-to none`, Open MPI may hold all of a rank's threads to one core.
mpiexec -n "$SLURM_NTASKS" --bind-to none cobaya-run ../cobaya/camb.yaml --packages-path packages --resume
nuodds chain chains/camb --json > odds.json
