file(GLOB_RECURSE sources CONFIGURE_DEPENDS cpu/*.cpp)
add_library(opweave_kernels OBJECT ${sources})
target_compile_features(opweave_kernels PUBLIC cxx_std_20)
target_include_directories(opweave_kernels PUBLIC ${PROJECT_SOURCE_DIR} PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(opweave_kernels PRIVATE hwy::hwy OpenMP::OpenMP_CXX)
# Integer operators wrap around.
target_compile_options(opweave_kernels PRIVATE $<$<CONFIG:Release>:-O3> -fwrapv)

# Lets a prefetch claim a cache line for writing. Processors without that instruction skip it.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set_source_files_properties(cpu/gemm/microkernel.cpp cpu/gemm/bf16_microkernel.cpp
    cpu/gemm/pairs.cpp cpu/gemm/strided_microkernel.cpp cpu/conv/depthwise.cpp cpu/conv/grouped.cpp
    cpu/conv/winograd.cpp cpu/int8/requantize.cpp
    PROPERTIES COMPILE_OPTIONS -mprfchw)
endif()
# Quantized results are the same on every processor, so no multiplication may fuse with an addition.
set_property(SOURCE cpu/int8/requantize.cpp APPEND PROPERTY COMPILE_OPTIONS -ffp-contract=off)
# Nothing reads the floating-point flags, and with this a saturating cast is vectorized.
set_property(SOURCE cpu/simd/rows.cpp APPEND PROPERTY COMPILE_OPTIONS -fno-trapping-math)

# Each kernel is compiled for the baseline (SSE2 or NEON), AVX2 and AVX-512, and chosen at run time.
# The targets in between would only lengthen the build, and SVE's vectors have no fixed size.
# The files that use dot products of bytes or of bf16 add the targets that have those.
set(unused SSSE3 SSE4 AVX3_DL AVX3_ZEN4 AVX3_SPR AVX10_2 NEON NEON_BF16 ALL_SVE)
list(TRANSFORM unused PREPEND HWY_)
list(JOIN unused "|" unused)
target_compile_definitions(opweave_kernels PRIVATE "HWY_DISABLED_TARGETS=(${unused})")

# With GCC, the frames that ASan moves off the stack are not aligned for AVX-512's vectors.
if(OPWEAVE_SANITIZE MATCHES address AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  target_compile_options(opweave_kernels PRIVATE --param=asan-use-after-return=0)
endif()

# `omp simd` is only a hint here, and Clang would warn of each loop that it leaves scalar.
target_compile_options(opweave_kernels PRIVATE $<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed>)

# On x86, GCC interleaves independent chains of instructions only if it is asked to.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  set_property(SOURCE cpu/elementwise/row_functions.cpp APPEND PROPERTY
    COMPILE_OPTIONS -fschedule-insns -fsched-pressure)
endif()
