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

# with_wheel NAME PACKAGE...: a new virtual environment, where the wheel installs with no compiler.
with_wheel() {
  plainly "$wheel_python" -m venv "$1"
  plainly CXX=false "$1/bin/pip" install --quiet --only-binary :all: clone/dist/opweave-*.whl "${@:2}"
}

check_wheel() {
  local cuda=OFF oldest torch wheel_python=$prefix/bin/python
  [ ! -e "$root/build/dev/lib/libopweave_cuda.so" ] || cuda=ON
  plainly OPWEAVE_CUDA=$cuda clone/dev wheel
  rm -rf clone/build
  with_wheel bare
  plainly bare/bin/python user/convolve.py
  plainly bare/bin/opweave info | tee info
  if [ $cuda = ON ] && grep -q 'built without' info; then die "the wheel lacks the CUDA backend"; fi
  oldest=$(sed -n 's/^OLDEST = "\(.*\)"/\1/p' clone/python/opweave/torch/internals.py)
  for torch in torch "torch==$oldest.*"; do
    with_wheel beside "$torch" onnx onnxruntime
    plainly beside/bin/python user/convolve.py torch opweave
    plainly beside/bin/python user/convolve.py opweave torch
    plainly ORT_DISABLE_TELEMETRY=1 beside/bin/python user/convolve.py onnxruntime opweave
    plainly beside/bin/python user/torch_versions.py
    rm -rf beside
  done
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

# Cross-compiles, and runs under QEMU on a processor with dot products and on one without.
check_arm() (
  local target=$cache/env-arm-libraries cpu
  python user/write_model.py
  toolchain arm
  [ -d "$target" ] || quietly "$conda" create --yes --prefix "$target" --platform linux-aarch64 \
    --override-channels --channel conda-forge libhwy=1.3 yaml-cpp=0.8
  export PATH=$PATH:$prefix/bin CMAKE_PREFIX_PATH=$work/gtest:$target:$prefix
  export LDFLAGS=-Wl,-rpath,$target/lib,-rpath-link,$target/lib CCACHE_BASEDIR=$work/clone
  local cross=(-G Ninja --toolchain "$work/clone/cmake/aarch64.cmake")
  quietly cmake -S "${GOOGLETEST_SOURCE:-/usr/src/googletest}" -B gtest/build "${cross[@]}" \
    --install-prefix "$work/gtest"
  quietly cmake --build gtest/build --parallel "$jobs" --target install
  quietly cmake -S clone --preset release -B clone/build/arm "${cross[@]}" \
    -DOPWEAVE_{TESTS,WERROR}=ON -DOPWEAVE_{ONEDNN,CUDA,PROGRAM,ONNXRUNTIME}=OFF
  cmake --build clone/build/arm --parallel "$jobs" --target test_conformance run_model -- --quiet
  aarch64-conda-linux-gnu-objdump -d clone/build/arm/lib/libopweave.so >arm.s
  grep -qE '\s(s|u|us)dot\s' arm.s || die "the int8 kernels use no dot products"
  export QEMU_LD_PREFIX=$prefix/aarch64-conda-linux-gnu/sysroot
  for cpu in max,sve=off cortex-a72; do
    qemu-execve-aarch64 -cpu $cpu clone/build/arm/bin/test_conformance --gtest_brief=1 \
      --gtest_filter='Short.*:FastKernel.*'
    qemu-execve-aarch64 -cpu $cpu clone/build/arm/bin/run_model model.onnx input.f32 expected.f32
  done
)

install_check() {
  local way plain_path=$PATH network commit
  [ $# -gt 0 ] || set -- fetch wheel pip no-onednn clang debug arm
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
