#!/usr/bin/env bash
# Runs a study on one GPU, after pip install '.[cuda]': launch/gpu.sh CONFIG WORKDIR [--config.field=value ...]
set -euo pipefail

export CUDA_VISIBLE_DEVICES="${CUDA_VISIBLE_DEVICES:-0}"
exec "$(dirname "$0")/gpus.sh" "$@" --config.engine.devices=1
