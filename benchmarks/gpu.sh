#!/usr/bin/env bash
# The laws on the GPU, then the benchmarks: benchmarks/gpu.sh FOLDER. It installs nothing.
set -uo pipefail
out=$(mkdir -p "${1:?usage: benchmarks/gpu.sh FOLDER}" && cd "$1" && pwd) || exit 2
cd "$(dirname "$0")/.."
export PYTHONPATH="$PWD/src:$PWD/verify:$PWD/strategies${PYTHONPATH:+:$PYTHONPATH}"
export PYTHONUNBUFFERED=1
python=${PYTHON:-python3}

# An interrupt keeps the laws that have finished. A law that has not counts as not passed.
timeout --signal INT --kill-after 10 270 "$python" -m majorant_verify verify --backend cupy \
    --profile quick --allow-skip '*' --jobs "$(($(nproc) < 12 ? $(nproc) : 12))" --out "$out"
laws=$?
[ "$laws" = 2 ] && exit 2

timeout 190 "$python" benchmarks/gpu.py "$out"
benchmarks=$?
[ "$laws" = 0 ] && [ "$benchmarks" = 0 ]
