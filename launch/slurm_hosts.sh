#!/usr/bin/env bash
# The GPUs of several nodes as one machine: sbatch launch/slurm_hosts.sh CONFIG WORKDIR [--config.field=value ...]
# Submit the same line again to resume.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=16
#SBATCH --mem=64G
#SBATCH --time=24:00:00
#SBATCH --signal=TERM@300
#SBATCH --requeue
set -euo pipefail
usage="usage: sbatch $0 CONFIG WORKDIR [--config.field=value ...]"

export JAX_PLATFORMS=cuda # fails, where JAX would fall back to the CPU
exec srun l2d run --config="${1:?$usage}" --workdir="${2:?$usage}" --hosts=auto "${@:3}"
