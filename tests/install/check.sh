#!/usr/bin/env bash
# Installs a build, and packs it, and uses both from a folder outside the checkout.
# usage: check.sh BUILD_FOLDER
set -euo pipefail

build=$1
here=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir user
cp "$here"/{CMakeLists.txt,convolve.cpp,../../examples/c_api.c} user

# An installation can be moved, also to a path with a space.
cmake --install "$build" --prefix first
mv first "moved café"
cmake -S user -B user/build -G Ninja -DCMAKE_PREFIX_PATH="$work/moved café"
cmake --build user/build
user/build/convolve
user/build/c_api
"moved café/bin/opweave" info
if [ -e "$build/lib/libopweave_onnxruntime.so" ]; then
  needed=$(ldd "moved café"/lib*/libopweave_onnxruntime.so)
  if grep -F -e "$build" -e 'not found' -e libonnxruntime <<<"$needed"; then exit 1; fi
fi
libraries=$(ldd user/build/convolve "moved café/bin/opweave")
if grep -F "$build" <<<"$libraries"; then exit 1; fi

cpack --config "$build/CPackConfig.cmake" -B packed
mkdir unpacked
tar -xf packed/opweave-*.tar.gz -C unpacked --strip-components 1
export PKG_CONFIG_PATH=$(echo "$work"/unpacked/lib*/pkgconfig)
read -ra flags <<<"$(pkgconf --cflags --libs opweave-onnx) ${LDFLAGS:-}"
"${CXX:-c++}" -std=c++20 user/convolve.cpp "${flags[@]}" -Wl,-rpath,"$PKG_CONFIG_PATH/.." -o convolve
./convolve
