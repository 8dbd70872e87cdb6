# The CUDA backend's own objects and kernels, over an emulated runtime.
file(GLOB kernels CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/kernels/cuda/*.cu)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS
  "-include;cuda/emulation/prelude.hpp;-O1;-fwrapv;-fno-strict-aliasing;-Wno-unknown-pragmas")
add_library(opweave_emulated_cuda SHARED ${sources} ${kernels})
target_link_libraries(opweave_emulated_cuda PRIVATE opweave_cuda_host)
target_include_directories(opweave_emulated_cuda PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_options(opweave_emulated_cuda PRIVATE -Wl,--no-undefined)
