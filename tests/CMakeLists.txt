find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(support/library.cmake)

add_library(opweave_test_support STATIC support/arrays.cpp support/cells.cpp)
target_link_libraries(opweave_test_support PUBLIC opweave_cases GTest::gmock)
# Tests spend their time in the library, and compile twice as fast like this.
target_compile_options(opweave_test_support INTERFACE -O0)

# Each folder is one program and one label.
function(add_test_folder name)
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cpp)
  add_executable(test_${name} ${sources})
  target_link_libraries(test_${name} PRIVATE opweave_test_support ${ARGN})
  add_test(NAME ${name} COMMAND test_${name} --gtest_brief=1)
  set_tests_properties(${name} PROPERTIES LABELS ${name})
endfunction()

add_test_folder(unit GTest::gtest_main rapidcheck DNNL::dnnl dlpack::dlpack)
target_include_directories(test_unit PRIVATE ${PROJECT_SOURCE_DIR}/examples)
add_test_folder(cache GTest::gtest_main OpenMP::OpenMP_CXX)
add_test_folder(conformance)
target_compile_definitions(test_conformance PRIVATE
  OPWEAVE_SUPPORT_TABLE="${PROJECT_SOURCE_DIR}/docs/operators.md")
if(NOT OPWEAVE_SANITIZE)
  # It replaces operator new, as the sanitizers do.
  add_test_folder(allocation GTest::gtest_main ${CMAKE_DL_LIBS})
endif()

add_test_folder(capi GTest::gtest_main)
if(OPWEAVE_SANITIZE)
  set_source_files_properties(capi/allocation_test.cpp PROPERTIES HEADER_FILE_ONLY ON)
endif()
foreach(example c_api custom_operator)
  add_dependencies(test_capi ${example})
  add_test(NAME example_${example} COMMAND ${example})
  set_tests_properties(example_${example} PROPERTIES LABELS capi)
endforeach()

if(OPWEAVE_PYTHON)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  add_test(NAME python COMMAND Python::Interpreter -m pytest -q WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(python PROPERTIES LABELS python ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python)
endif()
