find_package(benchmark REQUIRED)
include(${PROJECT_SOURCE_DIR}/tests/support/library.cmake)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(opweave_benchmarks ${sources})
target_link_libraries(opweave_benchmarks PRIVATE opweave_cases benchmark::benchmark hwy::hwy)
# The peak is measured with the kernels' instruction sets.
target_include_directories(opweave_benchmarks PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(opweave_benchmarks PRIVATE $<TARGET_PROPERTY:opweave_kernels,COMPILE_DEFINITIONS>)

if(OPWEAVE_TESTS)
  # One iteration of each, to show that they work.
  add_test(NAME benchmarks COMMAND opweave_benchmarks --benchmark_dry_run)
  set_tests_properties(benchmarks PROPERTIES LABELS benchmarks FAIL_REGULAR_EXPRESSION "ERROR OCCURRED")
endif()
