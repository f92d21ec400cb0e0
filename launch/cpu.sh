#!/usr/bin/env bash
# Runs a study on the CPU: launch/cpu.sh CONFIG WORKDIR [--config.field=value ...]
set -euo pipefail
usage="usage: $0 CONFIG WORKDIR [--config.field=value ...]"

export JAX_PLATFORMS=cpu

exec l2d run --config="${1:?$usage}" --workdir="${2:?$usage}" "${@:3}"
