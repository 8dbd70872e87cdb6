# The CUDA backend's own objects and kernels, over an emulated runtime.
file(GLOB_RECURSE kernels CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/kernels/cuda/*.cu)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS
  "-include;cuda/emulation/prelude.hpp;-O1;-fwrapv;-fno-strict-aliasing;-Wno-unknown-pragmas")
add_library(opweave_emulated_cuda SHARED ${sources} ${kernels})
target_link_libraries(opweave_emulated_cuda PRIVATE opweave_cuda_host)
# It stands in for the CUDA libraries, and the tests steer it.
set_target_properties(opweave_emulated_cuda PROPERTIES CXX_VISIBILITY_PRESET default VISIBILITY_INLINES_HIDDEN OFF)
target_include_directories(opweave_emulated_cuda PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_options(opweave_emulated_cuda PRIVATE -Wl,--no-undefined)

# cuDNN itself plans, and these calls of the backend's reach it through cudnn/library.cpp.
file(GLOB sources CONFIGURE_DEPENDS cudnn/*.cpp)
target_sources(opweave_emulated_cuda PRIVATE ${sources})
foreach(name GetVersion Create SetStream GetStream BackendDestroyDescriptor
    BackendSetAttribute BackendGetAttribute BackendFinalize BackendExecute)
  target_link_options(opweave_emulated_cuda PRIVATE -Wl,--wrap=cudnn${name})
endforeach()

# NVRTC itself compiles, and the emulated device runs what the host's compiler makes of the same source.
file(GLOB sources CONFIGURE_DEPENDS nvrtc/*.cpp)
target_sources(opweave_emulated_cuda PRIVATE ${sources})
foreach(name CreateProgram CompileProgram GetCUBINSize GetCUBIN)
  target_link_options(opweave_emulated_cuda PRIVATE -Wl,--wrap=nvrtc${name})
endforeach()
# A GPU faults on a misaligned access, so the host must too.
string(JOIN , sanitizers alignment ${OPWEAVE_SANITIZE})
set_property(SOURCE nvrtc/host_compiler.cpp PROPERTY COMPILE_DEFINITIONS
  OPWEAVE_HOST_COMPILER="${CMAKE_CXX_COMPILER}" OPWEAVE_SANITIZERS="${sanitizers}"
  OPWEAVE_PROGRAMS_FOLDER="${CMAKE_CURRENT_BINARY_DIR}/programs")
target_link_libraries(opweave_emulated_cuda PRIVATE ${CMAKE_DL_LIBS})
