find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind 2.4 CONFIG REQUIRED)

# The build tree holds an importable package: the module, its stub and links to the Python source.
set(package ${CMAKE_CURRENT_BINARY_DIR}/opweave)
file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
nanobind_add_module(_native STABLE_ABI NB_SUPPRESS_WARNINGS NOMINSIZE ${sources})
target_link_libraries(_native PRIVATE opweave::opweave $<TARGET_NAME_IF_EXISTS:opweave::onnx> dlpack::dlpack)
include(Contracts)
add_contracts(_native)
set_source_files_properties(src/graphs.cpp PROPERTIES
  COMPILE_DEFINITIONS OPWEAVE_HAS_ONNX=$<TARGET_EXISTS:opweave::onnx>)
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
nanobind_add_stub(opweave_stub MODULE opweave._native OUTPUT ${package}/_native.pyi
  PYTHON_PATH ${CMAKE_CURRENT_BINARY_DIR}
  DEPENDS _native opweave)
add_custom_target(opweave_python DEPENDS opweave_stub)

set(package_source ${CMAKE_CURRENT_SOURCE_DIR}/opweave)
file(GLOB_RECURSE entries RELATIVE ${package_source} CONFIGURE_DEPENDS opweave/*.py opweave/py.typed)
foreach(entry IN LISTS entries)
  cmake_path(GET entry PARENT_PATH folder)
  file(MAKE_DIRECTORY ${package}/${folder})
  file(CREATE_LINK ${package_source}/${entry} ${package}/${entry} SYMBOLIC)
endforeach()

# With the metadata through which PyTorch finds the backend.
set(project_file ${PROJECT_SOURCE_DIR}/pyproject.toml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${project_file})
file(READ ${project_file} settings)
string(REGEX MATCH "\\[project.entry-points.([a-z_]+)]\n([a-z]+) = \"([^\"]+)" found "${settings}")
set(metadata ${CMAKE_CURRENT_BINARY_DIR}/opweave.dist-info)
file(WRITE ${metadata}/entry_points.txt "[${CMAKE_MATCH_1}]\n${CMAKE_MATCH_2} = ${CMAKE_MATCH_3}\n")
file(WRITE ${metadata}/METADATA "Metadata-Version: 2.1\nName: opweave\nVersion: ${PROJECT_VERSION}\n")

# What `python -m opweave` runs.
if(TARGET opweave_cli)
  file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/opweave ${package}/_program SYMBOLIC)
endif()

if(TARGET opweave_onnxruntime)
  set(provider libopweave_onnxruntime.so)
  file(CREATE_LINK ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/${provider} ${package}/${provider} SYMBOLIC)
endif()
