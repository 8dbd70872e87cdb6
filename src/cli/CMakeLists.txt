find_package(CLI11 REQUIRED)
find_package(miniz REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(opweave_cli ${sources})
set_target_properties(opweave_cli PROPERTIES OUTPUT_NAME opweave)
target_link_libraries(opweave_cli PRIVATE
  opweave::opweave CLI11::CLI11 nlohmann_json::nlohmann_json miniz::miniz)
target_link_libraries(opweave_cli PRIVATE $<TARGET_NAME_IF_EXISTS:opweave::onnx>)
set_source_files_properties(model_info.cpp PROPERTIES
  COMPILE_DEFINITIONS OPWEAVE_HAS_ONNX=$<TARGET_EXISTS:opweave::onnx>)
# The CLI spends its time in the library, and CLI11 and the JSON reader are slow to optimize.
target_compile_options(opweave_cli PRIVATE -O0)
