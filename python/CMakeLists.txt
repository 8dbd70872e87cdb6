find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind 2.4 CONFIG REQUIRED)

# The build tree holds an importable package: the module, its stub and links to the Python source.
set(package ${CMAKE_CURRENT_BINARY_DIR}/opweave)
file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
nanobind_add_module(_native NB_SUPPRESS_WARNINGS NOMINSIZE ${sources})
target_link_libraries(_native PRIVATE opweave::opweave dlpack::dlpack)
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH $ORIGIN)
nanobind_add_stub(opweave_stub MODULE opweave._native OUTPUT ${package}/_native.pyi
  PYTHON_PATH ${CMAKE_CURRENT_BINARY_DIR}
  DEPENDS _native opweave)
add_custom_target(opweave_python DEPENDS opweave_stub)

file(MAKE_DIRECTORY ${package})
file(GLOB entries CONFIGURE_DEPENDS opweave/*.py opweave/py.typed)
foreach(entry IN LISTS entries)
  cmake_path(GET entry FILENAME name)
  file(CREATE_LINK ${entry} ${package}/${name} SYMBOLIC)
endforeach()

if(SKBUILD)
  set(libraries opweave _native)
  if(TARGET opweave_cuda)
    # libopweave looks for it in its own folder.
    list(APPEND libraries opweave_cuda)
    set_target_properties(opweave_cuda PROPERTIES INSTALL_RPATH $ORIGIN)
  endif()
  set_target_properties(${libraries} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS ${libraries} LIBRARY DESTINATION opweave)
  install(FILES ${package}/_native.pyi DESTINATION opweave)
endif()
