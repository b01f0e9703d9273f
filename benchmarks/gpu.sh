#!/usr/bin/env bash
# The timings on a GPU, then the laws: benchmarks/gpu.sh FOLDER [OPTIONS OF gpu.py]
# It installs nothing, ends within ten minutes, and keeps whatever has finished.
set -uo pipefail
out=$(mkdir -p "${1:?usage: benchmarks/gpu.sh FOLDER}" && cd "$1" && pwd) || exit 2
cd "$(dirname "$0")/.."
export PYTHONPATH="$PWD/src:$PWD/verify:$PWD/strategies${PYTHONPATH:+:$PYTHONPATH}"
export PYTHONUNBUFFERED=1
python=${PYTHON:-python3}
limit=${LIMIT_SECONDS:-570}

timeout $((limit / 2)) "$python" benchmarks/gpu.py "$out" "${@:2}"
timings=$?

# An interrupt keeps the laws that have finished. A law that has not counts as not passed.
timeout --signal INT --kill-after 10 $((limit - SECONDS)) "$python" -m majorant_verify verify \
    --backend cupy --law '*' --profile quick --allow-skip '*' \
    --jobs "$(($(nproc) < 15 ? $(nproc) : 15))" --out "$out"
laws=$?
[ "$laws" = 2 ] && exit 2
[ "$laws" = 0 ] && [ "$timings" = 0 ]
