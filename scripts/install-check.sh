# `./dev install-check`: builds the last commit as users do, outside the checkout. Each way ends in
# a convolution on a tuned kernel. tests/install/check.sh, which the tests run, is a further one.

# Runs a command as on a machine with only the system's compiler and Python, and our ccache.
plainly() {
  env --ignore-environment HOME="$HOME" PATH="$plain_path" "${network[@]}" \
    CMAKE_{CXX,CUDA}_COMPILER_LAUNCHER="$(type -P ccache)" CCACHE_DIR="${CCACHE_DIR:-}" \
    CCACHE_BASEDIR="$work" TMPDIR="$work" CMAKE_BUILD_PARALLEL_LEVEL="$jobs" "$@"
}

# Without CUDA, with the dependencies that CMake downloads, and with no build type.
check_fetch() {
  plainly cmake -S user -B fetched -DOPWEAVE_URL="file://$root" -DOPWEAVE_COMMIT="$commit" \
    -DOPWEAVE_CUDA=OFF
  plainly cmake --build fetched
  plainly fetched/convolve
  plainly fetched/c_api
}

check_wheel() {
  plainly python3 -m venv beside
  plainly beside/bin/pip wheel --no-deps --wheel-dir wheels ./clone
  plainly beside/bin/pip install --quiet wheels/opweave-*.whl torch onnx onnxruntime
  rm -rf clone/build
  plainly beside/bin/python user/convolve.py torch opweave
  plainly beside/bin/python user/convolve.py opweave torch
  plainly ORT_DISABLE_TELEMETRY=1 beside/bin/python user/convolve.py onnxruntime opweave
  plainly beside/bin/opweave info | tee info
  if [ -e "$root/build/dev/lib/libopweave_cuda.so" ] && grep -q 'built without' info; then
    die "the wheel lacks the CUDA backend, which ./dev builds here"
  fi
  mkdir -p "$root/build/wheels" && cp wheels/* "$root/build/wheels"
}

check_pip() {
  plainly python3 -m venv alone
  plainly alone/bin/pip install "git+file://$root@$commit"
  plainly alone/bin/python user/convolve.py
}

# check_variant NAME CMAKE_OPTION...
check_variant() {
  local folder=$work/clone/build/$1
  shift
  export CCACHE_BASEDIR=$work/clone
  cmake -S clone --preset release -B "$folder" -DOPWEAVE_EXAMPLES=OFF -DOPWEAVE_WERROR=ON "$@"
  cmake --build "$folder" --parallel "$jobs" -- --quiet
  clone/tests/install/check.sh "$folder"
}

check_no-onednn() { check_variant no-onednn -DOPWEAVE_ONEDNN=OFF; }
check_clang() { CC=$clang CXX=$clangxx check_variant clang -DOPWEAVE_CUDA=OFF; }
check_debug() { check_variant debug -DCMAKE_BUILD_TYPE=Debug -DOPWEAVE_CUDA=OFF; }

install_check() {
  local way plain_path=$PATH network commit
  [ $# -gt 0 ] || set -- fetch wheel pip no-onednn clang debug
  for way in "$@"; do
    declare -F "check_$way" >/dev/null || die "install-check has no way '$way'"
  done
  mapfile -t network < <(env | grep -iE '^(pip_\w+|\w+_proxy|ssl_cert_\w+|\w+_ca_bundle)=')
  environment all
  commit=$(git -C "$root" rev-parse HEAD)
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  cd "$work"
  git clone --quiet "$root" clone
  mkdir user
  cp clone/tests/install/* clone/examples/c_api.c user
  for way in "$@"; do
    "check_$way"
    echo "dev: $way works"
  done
}
