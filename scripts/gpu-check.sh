# `./dev gpu-pack` and `./dev gpu-rehearse`: the archive that checks opweave on a GPU's machine, and
# a trial of it without one. The check itself is the package gpu_check, beside this file.

# What the GPU's machine is expected to have.
gpu_python_version=${OPWEAVE_GPU_PYTHON:-3.12}
gpu_packages=('torch==2.11.*' 'numpy==2.*' 'nvidia-cuda-sanitizer-api==13.0.*')

gpu_prefix=$cache/python$gpu_python_version
gpu_archive=$root/dist/gpu-check.pyz

# gpu_python PACKAGE...: makes that Python, with these packages from pip.
gpu_python() {
  local mark
  mark=$gpu_prefix/.opweave-$(echo "$*" | cksum | cut -d ' ' -f 1)
  [ ! -f "$mark" ] || return 0
  echo "dev: installing $* into $gpu_prefix" >&2
  if [ ! -d "$gpu_prefix/conda-meta" ]; then
    [ -n "$conda" ] || die "getting Python $gpu_python_version needs micromamba, mamba or conda"
    quietly "$conda" create --yes --prefix "$gpu_prefix" --override-channels --channel conda-forge \
      "python=$gpu_python_version" pip
  fi
  quietly "$gpu_prefix/bin/python" -m pip install "$@"
  touch "$mark"
}

gpu_pack() {
  local native=$root/build/native$gpu_python_version
  environment all
  build dev opweave_cuda opweave_emulated_cuda opweave_cli test_conformance test_cuda_device
  gpu_python patchelf
  quietly cmake -S "$root/scripts/gpu_check/native" -B "$native" -G Ninja \
    -DCMAKE_BUILD_TYPE=Release -DCMAKE_CXX_FLAGS_RELEASE="-O2 -DNDEBUG" \
    -DOPWEAVE_BUILD="$root/build/dev" -DPython_EXECUTABLE="$gpu_prefix/bin/python" \
    -Dnanobind_ROOT="$(python -m nanobind --cmake_dir)" || die "cannot configure the Python module"
  cmake --build "$native" --parallel "$jobs" -- --quiet >&2
  PATH=$PATH:$gpu_prefix/bin PYTHONPATH=$root/scripts \
    python -m gpu_check.pack "$root/build/dev" "$native"/_native.*.so "$gpu_archive"
}

# gpu_rehearse [ARGUMENT...]: the archive gets nothing of this shell, the checkout or its environment.
gpu_rehearse() {
  local logs=$root/build/rehearsal
  gpu_pack
  gpu_python "${gpu_packages[@]}"
  rm -rf "$logs"
  bare=$(mktemp -d)
  trap 'rm -rf "$bare"' EXIT
  cp "$gpu_archive" "$bare"
  cd "$bare"
  env -i HOME="$bare" PATH=/usr/bin:/bin \
    "$gpu_prefix/bin/python" gpu-check.pyz --rehearse --out "$logs" "$@"
}
