# `./dev gpu-stage`: copies what `./dev gpu-check` builds with out of the conda environment, as a
# prefix that works from any path. A GPU's machine has the rest: compilers, CUDA, cuDNN and PyTorch.

stage_libraries() {
  (cd "$prefix" && cp --recursive --dereference --parents --target-directory "$1" \
    include/{CLI,dlpack,eigen3/Eigen,gmock,gtest,hwy,miniz,nlohmann,xxhash.h,yaml-cpp} \
    lib/cmake/{dlpack,GTest,hwy,miniz,yaml-cpp} share/cmake/{CLI11,nlohmann_json} share/eigen3/cmake)
  cp --no-dereference "$prefix"/lib/lib{gmock,gtest,hwy,miniz,yaml-cpp}*.so* "$1/lib"
  # Some of these name the environment, and all are three folders down.
  find "$1" -name '*.cmake' -exec sed -i "s|$prefix|\${CMAKE_CURRENT_LIST_DIR}/../../..|g" {} +

  # The libraries above may need a later C++ runtime than the machine has.
  mkdir "$1/runtime"
  "$("$CXX" -print-prog-name=strip)" -o "$1/runtime/libstdc++.so.6" "$prefix/lib/libstdc++.so.6"
  ln -s libstdc++.so.6 "$1/runtime/libstdc++.so"
}

stage_nanobind() {
  mkdir "$1/python"
  cp --recursive --dereference "$(python -c 'import nanobind; print(nanobind.__path__[0])')" "$1/python"
}

# The build's own module knows the version and where to get it. Some headers name others by
# "../include".
stage_cudnn_frontend() {
  local project=$1/fetch
  mkdir "$project"
  cat >"$project/CMakeLists.txt" <<'CMAKE'
cmake_minimum_required(VERSION 3.25)
project(fetch NONE)
include(${root}/cmake/CudnnFrontend.cmake)
get_target_property(folder cudnn_frontend INTERFACE_INCLUDE_DIRECTORIES)
file(GLOB headers ${folder}/cudnn_frontend* ${folder}/cudnn_backend_base.h)
file(COPY ${headers} DESTINATION ../../cudnn_frontend/include)
CMAKE
  quietly cmake -S "$project" -B "$project/build" -G Ninja -Droot="$root" || die "cannot get cudnn-frontend"
  rm -r "$project"
}

gpu_stage() {
  environment all
  [ "$prefix" != system ] || die "staging needs micromamba, mamba or conda. Run ./dev gpu-stage" \
    "on a Linux machine that has one, and copy ${staged#"$root"/} from there."
  local partial=$staged.partial
  rm -rf "$partial" "$staged"
  mkdir -p "$partial"
  stage_libraries "$partial"
  stage_nanobind "$partial"
  stage_cudnn_frontend "$partial"
  mv "$partial" "$staged"
  echo "dev: staged $(du -sm "$staged" | cut -f 1) MiB in ${staged#"$root"/}"
}
