# `./dev gpu-check`: the checks that need a GPU. It uses the machine's own compilers, CUDA and
# Python, whose PyTorch two steps need, and takes every other library from the staged folder.

gpu_build=$root/build/gpu
all_steps=(build selftest device short torch benchmark conformance)
# The most seconds for each step, so that one that hangs leaves time for the others.
declare -A step_limits=([selftest]=120 [device]=120 [short]=180 [torch]=90 [benchmark]=240)

require_gpu() {
  local found
  has nvidia-smi || die "found no GPU: nvidia-smi is missing, so no NVIDIA driver is installed"
  found=$(nvidia-smi --query-gpu=name,driver_version --format=csv,noheader 2>&1) ||
    die "found no GPU: nvidia-smi says: $found"
  echo "$found"
}

# Each of the next three adds to `options`, CMake's, and to the library path.

use_staged_libraries() {
  options+=(-DCMAKE_PREFIX_PATH="$staged" -DCUDNN_FRONTEND_INCLUDE_DIR="$staged/cudnn_frontend/include")
  export PYTHONPATH=$gpu_build/python:$staged/python${PYTHONPATH:+:$PYTHONPATH}
  if ! echo 'int main() {}' | "${CXX:-c++}" -x c++ - -x none -Wl,--no-as-needed \
    "$staged"/lib/lib{gtest,hwy,yaml-cpp}.so -o "$gpu_build/links" 2>/dev/null; then
    export LDFLAGS="-L$staged/runtime ${LDFLAGS:-}"
    prepend_library_path "$staged/runtime"
  fi
}

use_python() {
  options+=(-DOPWEAVE_PYTHON=OFF)
  if python3 -c 'import os, sys, sysconfig
sys.exit(not os.path.exists(sysconfig.get_path("include") + "/Python.h"))'; then
    options+=(-DOPWEAVE_PYTHON=ON -DPython_EXECUTABLE="$(python3 -c 'import sys; print(sys.executable)')")
    targets+=(_native)
  else
    echo "dev: python3 or its headers are missing, so the torch step and the benchmark cannot run" >&2
  fi
}

# A process has one cuDNN and one cuBLAS, so where PyTorch's come from NVIDIA's wheels, ours do too.
use_nvidia_wheels() {
  local wheels name
  wheels=$(python3 -c 'import nvidia; print(*nvidia.__path__, sep="\n")' 2>/dev/null | head -n 1) || return 0
  [ -f "$wheels/cu13/lib/libcublasLt.so.13" ] || return 0
  for name in cublas cublasLt nvrtc; do
    [ ! -f "$wheels/cu13/lib/lib$name.so.13" ] ||
      options+=("-DCUDA_${name}_LIBRARY=$wheels/cu13/lib/lib$name.so.13")
  done
  options+=(-DCMAKE_CXX_FLAGS="-idirafter $wheels/cu13/include ${CXXFLAGS:-}")
  prepend_library_path "$wheels/cu13/lib"
  [ -f "$wheels/cudnn/lib/libcudnn.so.9" ] || return 0
  options+=(-DcuDNN_LIBRARY="$wheels/cudnn/lib/libcudnn.so.9" -DcuDNN_INCLUDE_DIR="$wheels/cudnn/include")
  prepend_library_path "$wheels/cudnn/lib"
}

prepend_library_path() { export LD_LIBRARY_PATH=$1${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}; }

# Runs a command until the step's deadline.
limited() {
  local left=$((deadline - $(date +%s)))
  [ "$left" -gt 0 ] && timeout --foreground --kill-after 5 "$left" "$@"
}

# gtest PROGRAM FILTER SHARDS. A fault on the GPU spoils its process, so many shards also contain it.
gtest() {
  local shards=$gpu_build/shards status=0 total
  rm -rf "$shards" && mkdir "$shards"
  total=$("$1" --gtest_filter="$2" --gtest_list_tests | grep -c '^  ') || return 1
  export -f limited
  seq 0 $(($3 - 1)) | deadline=$deadline GTEST_TOTAL_SHARDS=$3 GTEST_FILTER=$2 OMP_WAIT_POLICY=passive \
    xargs -P "$jobs" -I {} bash -c 'GTEST_SHARD_INDEX=$1 limited "$2" >"$3/$1" 2>&1 ||
      { echo "shard $1 ended with the status $?" >>"$3/$1" && false; }' - {} "$1" "$shards" || status=1
  cat "$shards"/*
  echo "$(cat "$shards"/* | grep -c '^\[ *OK \]') of $total tests passed"
  return $status
}

step_build() {
  local architectures=${CUDAARCHS:-}
  if [ -z "$architectures" ] && has nvidia-smi; then
    architectures=$(nvidia-smi --query-gpu=compute_cap --format=csv,noheader |
      sed -n 's/^\([0-9]*\)\.\([0-9]\)$/\1\2-real/p' | sort -u | paste -s -d ';')
  fi
  limited cmake -S "$root" --preset gpu "${options[@]}" -DCMAKE_CUDA_ARCHITECTURES="$architectures" &&
    limited ninja -C "$gpu_build" -j "$jobs" -k 0 --quiet "${targets[@]}" &&
    echo "built for ${architectures:-the default architectures}"
}
step_selftest() { limited opweave info && limited opweave selftest --device cuda:0; }
# The disabled test is of more than 2^31 elements, which only the emulation is too slow for.
step_device() { GTEST_ALSO_RUN_DISABLED_TESTS=1 gtest test_cuda_device '*' 1; }
step_short() { gtest test_conformance 'Short.*:InPlace.*' $((2 * jobs)); }
step_torch() { limited python3 "$root/tests/cuda/torch_models.py"; }
step_benchmark() { limited python3 "$root/perf/gpu_race.py"; }
step_conformance() { gtest test_conformance 'Conformance.*' $((4 * jobs)); }

# run_step NAME END: adds a line to `summary`, which ends with the last line of the step's log.
run_step() {
  local log=$gpu_build/logs/$1.log start verdict=ok deadline=$2
  start=$(date +%s)
  if [ -n "${step_limits[$1]:-}" ]; then
    deadline=$((start + ${step_limits[$1]} < deadline ? start + ${step_limits[$1]} : deadline))
  fi
  echo "== $1"
  if ! "step_$1" >"$log" 2>&1; then
    verdict=FAILED failed=1
    [ "$(date +%s)" -lt "$deadline" ] || verdict="OUT OF TIME"
  fi
  case $1:$verdict in
    selftest:* | benchmark:*) cat "$log" ;;
    *:ok) ;;
    build:*) tail -n 40 "$log" ;;
    *) grep -E -m 20 '^\[  FAILED  \].* ms\)$|^shard ' "$log" || tail "$log" ;;
  esac
  summary+=("$(printf '%-12s %-11s %4d s  %.100s' "$1" "$verdict" $(($(date +%s) - start)) "$(tail -n 1 "$log")")")
}

# gpu_check [--seconds N] [STEP...]
gpu_check() {
  local seconds=570 step steps options=() summary=() failed=0 end
  local targets=(opweave_cuda opweave_cli test_conformance test_cuda_device)
  if [ "${1:-}" = --seconds ]; then
    [[ ${2:-} =~ ^[1-9][0-9]*$ ]] || die "--seconds needs a positive whole number"
    seconds=$2
    shift 2
  fi
  steps=("${@:-${all_steps[@]}}")
  for step in "${steps[@]}"; do
    declare -F "step_$step" >/dev/null || die "there is no step '$step', expected one of: ${all_steps[*]}"
  done
  [ "${steps[*]}" = build ] || require_gpu
  [ -d "$staged" ] || "$root/dev" gpu-stage

  end=$(($(date +%s) + seconds))
  mkdir -p "$gpu_build/logs"
  use_staged_libraries
  use_python
  use_nvidia_wheels
  export PATH=$gpu_build/bin:$PATH OPWEAVE_TEST_DEVICE=cuda
  for step in "${steps[@]}"; do run_step "$step" "$end"; done
  printf '%s\n' "" "== summary (the logs are in ${gpu_build#"$root"/}/logs)" "${summary[@]}"
  return $failed
}
