file(GLOB_RECURSE shared_sources CONFIGURE_DEPENDS
  core/*.cpp plan/*.cpp runtime/*.cpp graph/ir/*.cpp graph/sizes/*.cpp graph/lower/*.cpp engine/*.cpp)
file(GLOB_RECURSE other_sources CONFIGURE_DEPENDS ops/*.cpp graph/passes/*.cpp backends/*.cpp capi/*.cpp)
list(FILTER other_sources EXCLUDE REGEX /src/backends/cuda/)
if(NOT opweave_has_onednn)
  list(FILTER other_sources EXCLUDE REGEX /src/backends/cpu/onednn/)
endif()
# The linker keeps the first copy of an inline function, which under TSan must be an instrumented one.
add_library(opweave_objects OBJECT ${shared_sources} ${other_sources})
target_include_directories(opweave_objects PUBLIC ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(opweave_objects
  PUBLIC dlpack::dlpack
  PRIVATE opweave_kernels $<$<BOOL:${opweave_has_onednn}>:DNNL::dnnl> Eigen3::Eigen
    nlohmann_json::nlohmann_json Threads::Threads xxHash::header ${CMAKE_DL_LIBS})
target_compile_features(opweave_objects PUBLIC cxx_std_20)
# Calls inside the library are direct, which matters to the cost of a small call.
target_compile_options(opweave_objects PRIVATE -fno-semantic-interposition)
# core/system/static_guards.cpp keeps a fork out of the initialization of static variables.
target_link_options(opweave_objects INTERFACE
  LINKER:--wrap=__cxa_guard_acquire,--wrap=__cxa_guard_release,--wrap=__cxa_guard_abort)

add_public_library(opweave)
add_library(opweave::opweave ALIAS opweave)
# The functions of a warm call are marked `gnu::hot`, so that they lie together. Scattered over the
# library they evict each other from the processor's caches of instructions and branches, and a small
# call takes up to a fifth longer. GNU's linker groups them by itself, and others need this flag.
include(CheckLinkerFlag)
check_linker_flag(CXX "LINKER:--fatal-warnings,-z,keep-text-section-prefix" opweave_keeps_text_prefix)
if(opweave_keeps_text_prefix)
  target_link_options(opweave PRIVATE LINKER:-z,keep-text-section-prefix)
endif()
target_compile_features(opweave PUBLIC cxx_std_20)
target_include_directories(opweave PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
# opweave.h includes DLPack's header.
target_link_libraries(opweave PUBLIC $<BUILD_INTERFACE:dlpack::dlpack> PRIVATE opweave_objects opweave_kernels)

# The CUDA backend and the tests use code that libopweave does not export, and get copies of it. So
# these files must keep no state, but for fork_safety, of which each copy guards its own mutexes.
set(stateless "backends/common/[a-z0-9_/]+" "core/names" "core/layout/(layout_tag|overlap|views|zeroing)"
  "core/system/fork_safety" "graph/lower/occupancy" "plan/(check|output_planner|ranking|route)"
  "plan/(cache/record|tuning/tolerance)" "ops/[a-z0-9_/]+")
list(JOIN stateless "|" stateless)
add_library(opweave_stateless STATIC EXCLUDE_FROM_ALL
  "$<FILTER:$<FILTER:$<TARGET_OBJECTS:opweave_objects>,INCLUDE,/(${stateless})\\.cpp>,EXCLUDE,/ops/(registry|elementwise/program\\.cpp)>")
set_target_properties(opweave_stateless PROPERTIES LINKER_LANGUAGE CXX)
# In this order, so that whatever is exported comes from the library.
add_library(opweave_internals INTERFACE)
target_include_directories(opweave_internals INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(opweave_internals INTERFACE opweave opweave_stateless)

set_source_files_properties(backends/cpu/backend.cpp backends/cpu/gemm/matmul.cpp PROPERTIES
  COMPILE_DEFINITIONS OPWEAVE_HAS_ONEDNN=$<BOOL:${opweave_has_onednn}>)
set_source_files_properties(backends/backends.cpp capi/process.cpp PROPERTIES
  COMPILE_DEFINITIONS OPWEAVE_VERSION="${PROJECT_VERSION}")
set_source_files_properties(engine/files/formats.cpp PROPERTIES COMPILE_DEFINITIONS
  OPWEAVE_ONNX_LIBRARY="libopweave_onnx.so$<$<NOT:$<BOOL:${SKBUILD}>>:.${PROJECT_VERSION_MAJOR}>")

# The reference's integer arithmetic wraps around too.
file(GLOB_RECURSE reference_sources CONFIGURE_DEPENDS backends/reference/*.cpp)
set_source_files_properties(${reference_sources} PROPERTIES COMPILE_OPTIONS -fwrapv)
set_property(SOURCE backends/reference/int8/quantized.cpp APPEND PROPERTY COMPILE_OPTIONS -ffp-contract=off)

# An FFT's butterflies need not rescue the infinities in a complex product.
set_source_files_properties(backends/cpu/fft/fft.cpp PROPERTIES
  COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:-fcx-limited-range>)

if(OPWEAVE_SANITIZE STREQUAL thread)
  set_source_files_properties(${shared_sources} PROPERTIES COMPILE_OPTIONS "${sanitizer_options};-O1")
endif()

# xxHash's forced inlining does not compile at -Og.
set_property(SOURCE core/key.cpp plan/cache/record.cpp APPEND PROPERTY
  COMPILE_DEFINITIONS $<$<CONFIG:Debug>:XXH_NO_INLINE_HINTS=1>)
