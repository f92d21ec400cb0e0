#!/usr/bin/env bash
# Run on every host of a TPU VM or slice, after pip install '.[tpu]', with WORKDIR on a disk, never a mounted bucket.
# The hosts of a slice must share that disk, through NFS for example:
# launch/tpu_vm.sh CONFIG WORKDIR [--config.field=value ...]
set -euo pipefail
usage="usage: $0 CONFIG WORKDIR [--config.field=value ...]"

export JAX_PLATFORMS=tpu # fails, where JAX would fall back to the CPU
exec l2d run --config="${1:?$usage}" --workdir="${2:?$usage}" --hosts=auto "${@:3}"
