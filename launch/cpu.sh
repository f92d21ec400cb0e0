#!/usr/bin/env bash
# Runs a study on the CPU: launch/cpu.sh CONFIG WORKDIR [--config.field=value ...]
set -euo pipefail
usage="usage: $0 CONFIG WORKDIR [--config.field=value ...]"

export JAX_PLATFORMS=cpu
# Lets glibc reuse XLA's large buffers, instead of mapping them anew for every batch of images.
export MALLOC_MMAP_THRESHOLD_=2000000000 MALLOC_TRIM_THRESHOLD_=4000000000 MALLOC_TOP_PAD_=100000000

exec l2d run --config="${1:?$usage}" --workdir="${2:?$usage}" "${@:3}"
