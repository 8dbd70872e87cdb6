# The operators' cases, for the tests and the benchmarks.
if(NOT TARGET opweave_cases)
  find_package(yaml-cpp REQUIRED)
  add_library(opweave_cases STATIC ${CMAKE_CURRENT_LIST_DIR}/cases.cpp)
  target_include_directories(opweave_cases PUBLIC ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(opweave_cases PUBLIC opweave_internals PRIVATE yaml-cpp::yaml-cpp)
  target_compile_definitions(opweave_cases PRIVATE OPWEAVE_CASES="${PROJECT_SOURCE_DIR}/tests/cases")
endif()
