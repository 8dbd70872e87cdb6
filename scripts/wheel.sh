# `./dev wheel`: builds a manylinux wheel with a pinned toolchain, whatever the host's is. Only the
# CUDA toolkit and cuDNN come from the host.

wheel() {
  local built=$root/build/wheel/unrepaired launcher
  launcher=$(PATH=$prefix/bin:$PATH type -P ccache) || true
  toolchain wheel
  is_installed requirements-wheel.txt || install_pip requirements-wheel.txt
  # This compiler would put its own folder on the run path of all that it links.
  sed -i 's/-rpath [^ }]*//' "$prefix"/lib/gcc/*/*/specs
  export PATH=$prefix/bin:$PATH CMAKE_BUILD_PARALLEL_LEVEL=$jobs CMAKE_GENERATOR=Ninja
  export CC=x86_64-conda-linux-gnu-gcc CXX=x86_64-conda-linux-gnu-g++
  export CMAKE_CXX_COMPILER_LAUNCHER=$launcher CMAKE_CUDA_COMPILER_LAUNCHER=$launcher
  export CCACHE_BASEDIR=$root CCACHE_DIR=${CCACHE_DIR:-$cache/ccache}
  rm -rf "$built"
  # A linker that has a sysroot does not follow libopweave's run path to the libraries behind it.
  python -m pip wheel --verbose --no-deps --no-build-isolation --wheel-dir "$built" "$root" \
    --config-settings "cmake.define.OPWEAVE_CUDA=${OPWEAVE_CUDA:-ON}" \
    --config-settings cmake.define.CMAKE_EXE_LINKER_FLAGS=-Wl,--allow-shlib-undefined \
    --config-settings "cmake.define.OPWEAVE_WHEEL_OPENMP=$prefix"
  # NVIDIA's libraries come from its own wheels or toolkit. OpenMP's runtime is in the wheel already,
  # and must keep its name so that a process has only one.
  python -m auditwheel repair --wheel-dir "$root/dist" "$built"/*.whl \
    --exclude 'libcu*' --exclude 'libnv*' --exclude 'libgomp*'
}
