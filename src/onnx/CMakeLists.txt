file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_public_library(opweave_onnx ${sources})
add_library(opweave::onnx ALIAS opweave_onnx)
target_include_directories(opweave_onnx PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(opweave_onnx PUBLIC opweave::opweave)
# The importer runs only while a graph is traced, and so is built for size, which is also quicker to
# compile.
target_compile_options(opweave_onnx PRIVATE $<$<NOT:$<CONFIG:Debug>>:-Os>)
