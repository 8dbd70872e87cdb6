find_package(miniz REQUIRED)
add_library(opweave_readers OBJECT readers.cpp graph_builder.cpp ${PROJECT_SOURCE_DIR}/src/cli/npy.cpp
  ${PROJECT_SOURCE_DIR}/src/cli/npz.cpp)
target_include_directories(opweave_readers PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(opweave_readers PUBLIC opweave::onnx opweave_internals miniz::miniz)

add_executable(test_fuzz inputs_test.cpp)
target_link_libraries(test_fuzz PRIVATE opweave_readers GTest::gtest_main)
target_compile_definitions(test_fuzz PRIVATE OPWEAVE_FUZZ_INPUTS="${CMAKE_CURRENT_SOURCE_DIR}/inputs")

# Only Clang can link it. Other builds have it for the linter.
add_executable(fuzzer EXCLUDE_FROM_ALL fuzzer.cpp)
target_link_libraries(fuzzer PRIVATE opweave_readers)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
