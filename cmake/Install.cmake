# `cmake --install` and CPack's archive. A wheel has its own rules, in Wheel.cmake.
include(CMakePackageConfigHelpers)

set(exported opweave)
set(pkgconfig_names opweave)
if(TARGET opweave_onnx)
  list(APPEND exported opweave_onnx)
  list(APPEND pkgconfig_names opweave-onnx)
  set_target_properties(opweave_onnx PROPERTIES EXPORT_NAME onnx)
endif()
install(TARGETS ${exported} EXPORT opweave)

# An installation finds its own libraries wherever it is moved, and any that it does not contain where
# they were.
cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_LIBDIR BASE_DIRECTORY ${CMAKE_INSTALL_FULL_BINDIR}
  OUTPUT_VARIABLE bin_to_lib)
foreach(target IN ITEMS opweave opweave_onnx opweave_onnxruntime opweave_cuda opweave_cli)
  if(NOT TARGET ${target})
    continue()
  endif()
  set_target_properties(${target} PROPERTIES
    INSTALL_RPATH $ORIGIN/${bin_to_lib} INSTALL_RPATH_USE_LINK_PATH ON)
  if(NOT target IN_LIST exported)
    install(TARGETS ${target} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
  endif()
endforeach()

# A program can share objects only with a oneDNN that it can link too.
if(NOT opweave_has_onednn OR opweave_bundled)
  set(left_out PATTERN onednn.hpp EXCLUDE)
endif()
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/opweave TYPE INCLUDE ${left_out})
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE TYPE DOC)
if(opweave_bundled)
  install(FILES ${opweave_bundled} TYPE LIB)
  install(DIRECTORY ${opweave_licenses} TYPE DOC)
endif()

# opweave.h includes DLPack's header, so a copy goes where it cannot clash with the user's own.
set(third_party ${CMAKE_INSTALL_INCLUDEDIR}/opweave/third_party)
get_target_property(dlpack_folders dlpack::dlpack INTERFACE_INCLUDE_DIRECTORIES)
find_file(dlpack_header dlpack/dlpack.h HINTS ${dlpack_folders} NO_CACHE REQUIRED)
install(FILES ${dlpack_header} DESTINATION ${third_party}/dlpack)
target_include_directories(opweave INTERFACE
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}> $<INSTALL_INTERFACE:${third_party}>)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/opweave)
install(EXPORT opweave NAMESPACE opweave:: FILE opweaveConfig.cmake DESTINATION ${package_folder})
write_basic_package_version_file(opweaveConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/opweaveConfigVersion.cmake DESTINATION ${package_folder})

cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_INCLUDEDIR BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR}
  OUTPUT_VARIABLE lib_to_include)
foreach(name IN LISTS pkgconfig_names)
  configure_file(${CMAKE_CURRENT_LIST_DIR}/${name}.pc.in ${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endforeach()

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_PACKAGE_FILE_NAME opweave-${PROJECT_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR})
  include(CPack)
endif()
