configure_file(${CMAKE_CURRENT_LIST_DIR}/exports.map.in exports.map @ONLY)

# A library that programs link. Its version script also drops what the standard library's and the
# vendors' headers would export.
function(add_public_library target)
  add_library(${target} SHARED ${ARGN})
  target_link_options(${target} PRIVATE LINKER:--version-script=${PROJECT_BINARY_DIR}/exports.map
    LINKER:-Bsymbolic-functions)
  # Clang leaves a sanitizer's runtime to the program.
  if(NOT OPWEAVE_SANITIZE)
    target_link_options(${target} PRIVATE LINKER:--no-undefined)
  endif()
  set_target_properties(${target} PROPERTIES LINK_DEPENDS ${PROJECT_BINARY_DIR}/exports.map)
  # A wheel can hold no links.
  if(NOT SKBUILD)
    set_target_properties(${target} PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
  endif()
endfunction()
