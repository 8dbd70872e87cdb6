# Gives the Python module `target` its contracts.inc: what the public headers say of each operator.
# It is written while configuring, so that the linter finds it before anything is built.
function(add_contracts target)
  set(script ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/contracts.py)
  cmake_path(SET public NORMALIZE ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../include/opweave)
  file(GLOB headers CONFIGURE_DEPENDS ${public}/ops/*.hpp ${public}/elementwise.hpp)
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/generated)
  set(command ${Python_EXECUTABLE} ${script} ${folder}/contracts.inc ${headers})
  execute_process(COMMAND ${command} COMMAND_ERROR_IS_FATAL ANY)
  add_custom_command(OUTPUT ${folder}/contracts.inc COMMAND ${command} DEPENDS ${script} ${headers})
  target_sources(${target} PRIVATE ${folder}/contracts.inc)
  set_property(SOURCE ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../python/src/contracts.cpp APPEND PROPERTY
    INCLUDE_DIRECTORIES ${folder})
endfunction()
