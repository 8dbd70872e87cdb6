# The host's half is a library of its own, because the tests link it to an emulated device too.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(opweave_cuda_host OBJECT ${sources})
target_include_directories(opweave_cuda_host PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(opweave_cuda_host PUBLIC opweave_internals CUDA::toolkit CUDA::cublasLt CUDA::cufft
  cuDNN::cudnn)
# CMake 3.25's CUDA::nvrtc would also link the driver's stub, and put its folder on the run path.
target_link_libraries(opweave_cuda_host PRIVATE cudnn_frontend PUBLIC ${CUDA_nvrtc_LIBRARY})
set_source_files_properties(backend.cpp PROPERTIES COMPILE_DEFINITIONS OPWEAVE_VERSION="${PROJECT_VERSION}")
# The frontend's headers compile several times faster like this, and only planning runs much of them.
set_source_files_properties(cudnn/frontend.cpp PROPERTIES COMPILE_OPTIONS "-O0;-g0;-fno-sanitize=all")

# NVRTC compiles elementwise programs against these headers, so the library carries their text.
set(embedded common/element.hpp common/formulas.inc common/functor_table.inc
  common/scalar_math.hpp cuda/elementwise/math.cuh cuda/elementwise/program_job.hpp
  cuda/elementwise/nvrtc/intrinsics.cuh cuda/elementwise/nvrtc/program.cuh
  cuda/elementwise/nvrtc/standard.cuh cuda/simd/elements.cuh cuda/threads/launch.hpp)
set(rows "")
foreach(name IN LISTS embedded)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/kernels/${name})
  file(READ ${PROJECT_SOURCE_DIR}/kernels/${name} content)
  string(APPEND rows "{\"kernels/${name}\", R\"header(${content})header\"},\n")
endforeach()
file(CONFIGURE OUTPUT generated/embedded_headers.inc CONTENT "@rows@" @ONLY)
set_source_files_properties(elementwise/nvrtc.cpp PROPERTIES
  INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR}/generated)

# A sanitizer sees nothing of the device, so its build has only the emulated one.
if(OPWEAVE_SANITIZE)
  return()
endif()

file(GLOB_RECURSE kernels CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/kernels/cuda/*.cu)
add_library(opweave_cuda MODULE ${kernels})
target_link_libraries(opweave_cuda PRIVATE opweave_cuda_host)
target_compile_options(opweave_cuda PRIVATE --expt-relaxed-constexpr
  $<$<BOOL:${OPWEAVE_WERROR}>:-Werror=all-warnings>)
set(exports ${CMAKE_CURRENT_BINARY_DIR}/exports.map)
file(CONFIGURE OUTPUT ${exports} CONTENT "{ global: opweave_cuda_backend; local: *; };\n")
target_link_options(opweave_cuda PRIVATE -Wl,--no-undefined -Wl,--version-script=${exports})
set_target_properties(opweave_cuda PROPERTIES CUDA_STANDARD 20 CUDA_VISIBILITY_PRESET hidden LINKER_LANGUAGE CXX)
