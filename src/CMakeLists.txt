file(GLOB shared_sources CONFIGURE_DEPENDS core/*.cpp plan/*.cpp runtime/*.cpp graph/*.cpp)
file(GLOB_RECURSE other_sources CONFIGURE_DEPENDS ops/*.cpp graph/passes/*.cpp backends/*.cpp capi/*.cpp)
list(FILTER other_sources EXCLUDE REGEX /src/backends/cuda/)
if(NOT opweave_has_onednn)
  list(FILTER other_sources EXCLUDE REGEX /src/backends/cpu/onednn/)
endif()
# The linker keeps the first copy of an inline function, which under TSan must be an instrumented one.
add_library(opweave SHARED ${shared_sources} ${other_sources})
add_library(opweave::opweave ALIAS opweave)
target_compile_features(opweave PUBLIC cxx_std_20)
target_include_directories(opweave
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
  PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(opweave PRIVATE
  opweave_kernels $<$<BOOL:${opweave_has_onednn}>:DNNL::dnnl> Eigen3::Eigen Threads::Threads
  xxHash::header ${CMAKE_DL_LIBS})
set_source_files_properties(backends/cpu/backend.cpp PROPERTIES
  COMPILE_DEFINITIONS OPWEAVE_HAS_ONEDNN=$<BOOL:${opweave_has_onednn}>)
# opweave.h includes DLPack's header.
target_link_libraries(opweave PUBLIC $<BUILD_INTERFACE:dlpack::dlpack>)
# Calls inside the library are direct, which matters to the cost of a small call.
target_compile_options(opweave PRIVATE -fno-semantic-interposition)
target_link_options(opweave PRIVATE $<$<PLATFORM_ID:Linux>:-Wl,-Bsymbolic-functions>)

target_link_libraries(opweave PRIVATE nlohmann_json::nlohmann_json)
set_source_files_properties(backends/backends.cpp PROPERTIES
  COMPILE_DEFINITIONS OPWEAVE_VERSION="${PROJECT_VERSION}")

# The reference's integer arithmetic wraps around too.
file(GLOB reference_sources CONFIGURE_DEPENDS backends/reference/*.cpp)
set_source_files_properties(${reference_sources} PROPERTIES COMPILE_OPTIONS -fwrapv)
set_property(SOURCE backends/reference/quantized.cpp APPEND PROPERTY COMPILE_OPTIONS -ffp-contract=off)

if(OPWEAVE_SANITIZE STREQUAL thread)
  set_source_files_properties(${shared_sources} PROPERTIES COMPILE_OPTIONS "${sanitizer_options};-O1")
endif()

# xxHash's forced inlining does not compile at -Og.
set_property(SOURCE core/key.cpp plan/record.cpp APPEND PROPERTY
  COMPILE_DEFINITIONS $<$<CONFIG:Debug>:XXH_NO_INLINE_HINTS=1>)
