find_package(GTest REQUIRED)
include(support/library.cmake)

add_library(opweave_test_support STATIC support/arrays.cpp support/cells.cpp support/coverage.cpp
  support/extreme_graphs.cpp support/graphs.cpp support/placement.cpp)
target_link_libraries(opweave_test_support PUBLIC opweave_cases GTest::gmock)
# Tests spend their time in the library, and compile twice as fast like this.
target_compile_options(opweave_test_support INTERFACE -O0)

# add_gtest(NAME PROGRAM [LABEL label] [FILTER pattern] [ENVIRONMENT name=value...])
function(add_gtest name program)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "LABEL;FILTER" ENVIRONMENT)
  add_test(NAME ${name} COMMAND ${program} --gtest_brief=1 "--gtest_filter=$<IF:$<BOOL:${arg_FILTER}>,${arg_FILTER},*>")
  if(NOT arg_LABEL)
    set(arg_LABEL ${name})
  endif()
  set_tests_properties(${name} PROPERTIES LABELS ${arg_LABEL} ENVIRONMENT "${arg_ENVIRONMENT}")
endfunction()

# Each folder is one program.
function(add_test_folder name)
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cpp)
  add_executable(test_${name} ${sources})
  target_link_libraries(test_${name} PRIVATE opweave_test_support ${ARGN})
endfunction()

add_test_folder(conformance OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS})
set_source_files_properties(conformance/support_table.cpp PROPERTIES
  COMPILE_DEFINITIONS OPWEAVE_SUPPORT_TABLE="${PROJECT_SOURCE_DIR}/docs/operators.md")
add_test_folder(engine GTest::gtest_main)
# These reach into the library's own state, and so contain all of it.
add_test_folder(cache opweave_objects opweave_kernels GTest::gtest_main OpenMP::OpenMP_CXX)

if(OPWEAVE_ONNX AND OPWEAVE_PROGRAM)
  add_subdirectory(fuzz)
endif()
if(OPWEAVE_ONNX)
  add_executable(run_model EXCLUDE_FROM_ALL install/run_model.cpp)
  target_link_libraries(run_model PRIVATE opweave::onnx)
endif()
if(opweave_has_cuda)
  add_subdirectory(cuda)
endif()

# A sanitizer's build has only its own tier.
if(OPWEAVE_SANITIZE STREQUAL thread)
  target_compile_options(test_cache PRIVATE ${sanitizer_options})
  add_gtest(tsan test_cache FILTER *Threads.*:Recovery.*:Plans.*
    ENVIRONMENT "TSAN_OPTIONS=halt_on_error=1 suppressions='${CMAKE_CURRENT_SOURCE_DIR}/cache/tsan.supp'")
  return()
elseif(OPWEAVE_SANITIZE)
  add_gtest(asan test_conformance FILTER Short.*:FastKernel.*)
  add_gtest(asan_engine test_engine LABEL asan)
  if(TARGET test_fuzz)
    add_gtest(asan_fuzz test_fuzz LABEL asan)
  endif()
  return()
endif()

# The rest of the tests expect oneDNN's kernels.
if(NOT opweave_has_onednn)
  add_gtest(conformance test_conformance FILTER Conformance.*:InPlace.*:FastKernel.*)
  return()
endif()

find_package(rapidcheck REQUIRED)
add_test_folder(unit GTest::gtest_main rapidcheck DNNL::dnnl Eigen3::Eigen)
target_include_directories(test_unit PRIVATE ${PROJECT_SOURCE_DIR}/examples)
add_test_folder(allocation GTest::gtest_main)
add_test_folder(capi GTest::gtest_main)
add_test_folder(stress GTest::gtest_main DNNL::dnnl)
target_sources(test_stress PRIVATE allocation/heap.cpp)
add_gtest(conformance test_conformance FILTER -Short.*:Degenerate.*:*Team.*:*Pool.*:InPlaceEngine.*)
add_gtest(in_place_engine test_conformance LABEL conformance FILTER InPlaceEngine.*)
add_gtest(degenerate test_conformance LABEL conformance FILTER Degenerate.*)
foreach(name unit engine cache allocation capi stress)
  add_gtest(${name} test_${name})
endforeach()

# A hang is a failure.
set_tests_properties(engine stress PROPERTIES TIMEOUT 1500)
if(TARGET test_fuzz)
  add_gtest(fuzz test_fuzz)
endif()
if(OPWEAVE_ONNX)
  add_subdirectory(compat)
endif()

# The processor's best instruction set has run above.
foreach(isa avx2 baseline)
  add_gtest(${isa} test_conformance LABEL isa FILTER Short.* ENVIRONMENT OPWEAVE_MAX_ISA=${isa})
endforeach()
add_gtest(avx_vnni test_conformance LABEL isa FILTER Conformance.quantized_*:Conformance.lowbit_*
  ENVIRONMENT OPWEAVE_MAX_ISA=avx_vnni)
# Accumulating in this case crashes oneDNN's SSE4.1 kernel if it gets a post-op.
add_gtest(baseline_post_ops test_conformance LABEL isa FILTER Conformance.conv/depthwise
  ENVIRONMENT OPWEAVE_MAX_ISA=baseline)
add_gtest(baseline_conversions test_unit LABEL isa FILTER Conversion.* ENVIRONMENT OPWEAVE_MAX_ISA=baseline)

# Each way of getting fewer threads than were planned, with each OpenMP runtime. In a conda
# environment libgomp.so.1 may be a link to LLVM's runtime, so GNU's goes by its full name.
find_library(GNU_OPENMP NAMES libgomp.so.1.0.0 HINTS ${CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES} REQUIRED)
find_library(LLVM_OPENMP NAMES omp libomp.so.5 REQUIRED)
foreach(runtime GNU LLVM)
  string(TOLOWER teams_${runtime} name)
  set(preload LD_PRELOAD=${${runtime}_OPENMP} OMP_WAIT_POLICY=passive)
  add_gtest(${name}_nested test_conformance LABEL teams FILTER Team.*:NestedTeam.* ENVIRONMENT ${preload})
  foreach(setting THREAD_LIMIT=1 THREAD_LIMIT=2 DYNAMIC=true)
    string(MAKE_C_IDENTIFIER ${setting} suffix)
    string(TOLOWER ${suffix} suffix)
    add_gtest(${name}_${suffix} test_conformance LABEL teams FILTER Team.*:AnyTeam.*
      ENVIRONMENT ${preload} OMP_${setting})
  endforeach()
endforeach()
add_gtest(teams_large test_conformance LABEL teams FILTER LargeOnAnyTeam.*
  ENVIRONMENT OMP_THREAD_LIMIT=3 OMP_WAIT_POLICY=passive)
add_gtest(teams_lent_pool test_conformance LABEL teams FILTER SerialPool.*:LargeOnLentPool.*
  ENVIRONMENT OMP_WAIT_POLICY=passive)
get_property(team_tests DIRECTORY PROPERTY TESTS)
list(FILTER team_tests INCLUDE REGEX ^teams_)
set_tests_properties(${team_tests} PROPERTIES TIMEOUT 900)

foreach(example autograd c_api custom_operator)
  add_test(NAME example_${example} COMMAND ${example})
  set_tests_properties(example_${example} PROPERTIES LABELS examples)
endforeach()

if(OPWEAVE_INSTALL AND OPWEAVE_ONNX AND OPWEAVE_PROGRAM)
  add_test(NAME install COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/install/check.sh ${PROJECT_BINARY_DIR})
  set_tests_properties(install PROPERTIES LABELS install)
  # For the linter.
  add_library(install_user OBJECT EXCLUDE_FROM_ALL install/convolve.cpp)
  target_link_libraries(install_user PRIVATE opweave::onnx)
endif()

if(OPWEAVE_PYTHON)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  # add_pytest(NAME LABEL ARGUMENT...)
  function(add_pytest name label)
    add_test(NAME ${name} COMMAND Python::Interpreter -m pytest -q ${ARGN} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
    set_tests_properties(${name} PROPERTIES LABELS ${label} ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python)
  endfunction()
  if(OPWEAVE_ONNX AND OPWEAVE_PROGRAM)
    add_pytest(compat_python compat tests/compat)
  endif()
  add_pytest(python python --ignore-glob=*/test_torch_*.py)

  # Tracing takes one core, so the backend's tests are in three entries that can run side by side.
  file(GLOB torch_tests CONFIGURE_DEPENDS python/test_torch_*.py)
  foreach(topic opinfo architectures)
    list(FILTER torch_tests EXCLUDE REGEX "/test_torch_${topic}\\.py$")
    add_pytest(torch_${topic} torch tests/python/test_torch_${topic}.py)
  endforeach()
  add_pytest(torch torch ${torch_tests})
endif()
