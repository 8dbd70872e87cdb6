# The execution provider. It needs ONNX Runtime's headers, and links nothing of it.
find_path(ONNXRUNTIME_INCLUDE_DIR onnxruntime_ep_c_api.h
  PATH_SUFFIXES onnxruntime onnxruntime/core/session DOC "The headers of ONNX Runtime 1.23 or later")
if(NOT ONNXRUNTIME_INCLUDE_DIR)
  if(NOT OPWEAVE_ONNXRUNTIME STREQUAL AUTO)
    message(FATAL_ERROR "The provider needs ONNX Runtime's headers: set ONNXRUNTIME_INCLUDE_DIR")
  endif()
  message(STATUS "Building without the provider for ONNX Runtime: it needs that project's headers")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(opweave_onnxruntime MODULE ${sources})
target_include_directories(opweave_onnxruntime SYSTEM PRIVATE ${ONNXRUNTIME_INCLUDE_DIR})
target_link_libraries(opweave_onnxruntime PRIVATE opweave::onnx nlohmann_json::nlohmann_json)
target_compile_options(opweave_onnxruntime PRIVATE $<$<NOT:$<CONFIG:Debug>>:-Os>)
set(exports ${CMAKE_CURRENT_BINARY_DIR}/exports.map)
file(CONFIGURE OUTPUT ${exports} CONTENT
  "{ global: CreateEpFactories; ReleaseEpFactory; opweave_onnxruntime_report; local: *; };\n")
# OpenMP's threads and the threads' contexts outlive any session, so the library is never unloaded.
target_link_options(opweave_onnxruntime PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete)
