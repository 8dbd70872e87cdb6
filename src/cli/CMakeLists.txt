find_package(CLI11 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(opweave_program ${sources})
set_target_properties(opweave_program PROPERTIES OUTPUT_NAME opweave)
target_link_libraries(opweave_program PRIVATE
  opweave::opweave $<TARGET_NAME_IF_EXISTS:opweave::onnx> CLI11::CLI11 nlohmann_json::nlohmann_json)
set_source_files_properties(model.cpp PROPERTIES
  COMPILE_DEFINITIONS OPWEAVE_HAS_ONNX=$<TARGET_EXISTS:opweave::onnx>)
# It spends its time in the library, and CLI11 and the JSON reader are slow to optimize.
target_compile_options(opweave_program PRIVATE -O0)
