add_subdirectory(emulation)

# Each test's program also runs on a real GPU, where nothing is preloaded.
set(emulated LD_PRELOAD=$<TARGET_FILE:opweave_emulated_cuda> OPWEAVE_TEST_DEVICE=cuda
  ASAN_OPTIONS=verify_asan_link_order=0
  "LSAN_OPTIONS=print_suppressions=0 suppressions='${CMAKE_CURRENT_SOURCE_DIR}/lsan.supp'")
# cuDNN offers the engines that it compiles at run time only if it finds a driver, and the toolkit's
# stub will do.
find_library(CUDA_STUB_LIBRARY cuda PATHS ${CUDAToolkit_LIBRARY_DIR}/stubs NO_DEFAULT_PATH)
if(CUDA_STUB_LIBRARY)
  set(stub ${CMAKE_CURRENT_BINARY_DIR}/stub)
  file(MAKE_DIRECTORY ${stub})
  file(CREATE_LINK ${CUDA_STUB_LIBRARY} ${stub}/libcuda.so.1 SYMBOLIC)
  list(APPEND emulated LD_LIBRARY_PATH=${stub})
endif()

# Each folder is one program.
function(add_cuda_test_folder name)
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cpp)
  add_executable(test_cuda_${name} ${sources})
  target_link_libraries(test_cuda_${name} PRIVATE opweave_test_support GTest::gtest_main ${ARGN})
  target_include_directories(test_cuda_${name} PRIVATE ${PROJECT_SOURCE_DIR})
  add_dependencies(test_cuda_${name} opweave_emulated_cuda)
  add_gtest(cuda_${name} test_cuda_${name} LABEL cuda ENVIRONMENT ${emulated})
endfunction()

add_dependencies(test_conformance opweave_emulated_cuda)
add_gtest(cuda_short test_conformance LABEL cuda FILTER Short.* ENVIRONMENT ${emulated})
if(OPWEAVE_SANITIZE)
  return()
endif()
add_gtest(cuda_degenerate test_conformance LABEL cuda FILTER Degenerate.* ENVIRONMENT ${emulated})
add_gtest(cuda_in_place test_conformance LABEL cuda FILTER InPlace.* ENVIRONMENT ${emulated})

# Tests that hold on any device.
add_cuda_test_folder(device CUDA::cudart cuDNN::cudnn ${CMAKE_DL_LIBS})

# The C interface and Python, which show the order of streams by the emulation's deferred work.
add_cuda_test_folder(capi)
target_sources(test_cuda_capi PRIVATE ../capi/handles.cpp)
if(OPWEAVE_PYTHON)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  add_test(NAME cuda_python COMMAND Python::Interpreter -m pytest -q tests/cuda/python
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(cuda_python PROPERTIES LABELS cuda
    ENVIRONMENT "${emulated};PYTHONPATH=${PROJECT_BINARY_DIR}/python")
endif()

# Tests that steer the emulated cuBLASLt.
add_cuda_test_folder(cublaslt opweave_emulated_cuda)
# What only the emulated one can show.
add_cuda_test_folder(services opweave_emulated_cuda CUDA::toolkit)

# The real cuDNN's plans for an emulated H100, with a driver that loads what cuDNN compiles.
block()
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/driver)
  add_library(opweave_emulated_driver MODULE emulation/driver/driver.cpp)
  set_target_properties(opweave_emulated_driver PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1
    LIBRARY_OUTPUT_DIRECTORY ${folder} CXX_VISIBILITY_PRESET default)
  list(FILTER emulated EXCLUDE REGEX ^LD_LIBRARY_PATH=)
  list(APPEND emulated LD_LIBRARY_PATH=${folder})
  add_cuda_test_folder(cudnn opweave_emulated_cuda CUDA::toolkit cuDNN::cudnn)
  add_dependencies(test_cuda_cudnn opweave_emulated_driver)
endblock()

if(OPWEAVE_PROGRAM)
  add_test(NAME cuda_selftest COMMAND opweave_cli selftest --device cuda:1)
  set_tests_properties(cuda_selftest PROPERTIES LABELS cuda ENVIRONMENT "${emulated}")
endif()
