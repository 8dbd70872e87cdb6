# opweave._native for another Python than the dev build's. It links that build's libraries, so
# nothing else is compiled again.
cmake_minimum_required(VERSION 3.25)
project(native LANGUAGES CXX)

set(OPWEAVE_BUILD "" CACHE PATH "The folder of the dev build")
cmake_path(SET root NORMALIZE ${PROJECT_SOURCE_DIR}/../../..)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)
find_package(dlpack REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS ${root}/python/src/*.cpp)
nanobind_add_module(_native NB_SUPPRESS_WARNINGS NOMINSIZE ${sources})
target_include_directories(_native PRIVATE ${root}/include)
# The check reads no ONNX model, and the reader would bring dozens of libraries.
target_compile_definitions(_native PRIVATE OPWEAVE_HAS_ONNX=0)
target_link_libraries(_native PRIVATE ${OPWEAVE_BUILD}/lib/libopweave.so dlpack::dlpack)
include(${root}/cmake/Contracts.cmake)
add_contracts(_native)
