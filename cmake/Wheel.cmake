# What a wheel holds beside the Python source, all in the package's folder.
foreach(target IN ITEMS opweave opweave_onnx opweave_cuda opweave_program _native)
  if(TARGET ${target})
    set_target_properties(${target} PROPERTIES INSTALL_RPATH $ORIGIN)
    install(TARGETS ${target} LIBRARY DESTINATION opweave RUNTIME DESTINATION opweave)
  endif()
endforeach()
if(TARGET opweave_program)
  set_target_properties(opweave_program PROPERTIES OUTPUT_NAME _program)
endif()
# NVIDIA's wheels come before the toolkit, because PyTorch loads those.
if(TARGET opweave_cuda)
  set_target_properties(opweave_cuda PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON
    INSTALL_RPATH "$ORIGIN;$ORIGIN/../nvidia/cu13/lib;$ORIGIN/../nvidia/cudnn/lib")
endif()

install(FILES ${PROJECT_BINARY_DIR}/python/opweave/_native.pyi ${opweave_bundled} DESTINATION opweave)
if(opweave_bundled)
  install(DIRECTORY ${opweave_licenses} DESTINATION ${SKBUILD_METADATA_DIR})
endif()
