#!/usr/bin/env bash
# A share of the runs for each task, in one shared workdir: sbatch launch/slurm_array.sh CONFIG WORKDIR [--config.field=value ...]
# The first array must count up from 0. Slurm requeues a pre-empted task, but not one that ran out of time.
# Submit again to resume: all tasks, or some, as with --array=1,3. They keep their shares.
#SBATCH --array=0-4
#SBATCH --gpus=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=32G
#SBATCH --time=24:00:00
#SBATCH --signal=B:TERM@300
#SBATCH --requeue
set -euo pipefail
usage="usage: sbatch $0 CONFIG WORKDIR [--config.field=value ...]"

[[ " ${*:3}" == *" --worker"* ]] || set -- "${1:?$usage}" "${2:?$usage}" "${@:3}" --worker=auto

export JAX_PLATFORMS=cuda # fails, where JAX would fall back to the CPU
exec l2d run --config="${1:?$usage}" --workdir="${2:?$usage}" "${@:3}"
