# What a wheel holds beside the Python source, all in the package's folder.
foreach(target IN ITEMS opweave opweave_onnx opweave_onnxruntime opweave_cuda opweave_cli _native)
  if(TARGET ${target})
    set_target_properties(${target} PROPERTIES INSTALL_RPATH $ORIGIN)
    install(TARGETS ${target} LIBRARY DESTINATION opweave RUNTIME DESTINATION opweave)
  endif()
endforeach()
if(TARGET opweave_cli)
  set_target_properties(opweave_cli PROPERTIES OUTPUT_NAME _program)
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
set(nanobind_metadata ${nanobind_DIR}/../../nanobind-*.dist-info)
set(cudnn-frontend_metadata ${PROJECT_BINARY_DIR}/cudnn_frontend/*.dist-info)
foreach(name IN ITEMS nanobind cudnn-frontend)
  file(GLOB licenses ${${name}_metadata}/licenses/*)
  install(FILES ${licenses} DESTINATION ${SKBUILD_METADATA_DIR}/licenses/${name})
endforeach()

# A machine without a compiler may have no OpenMP runtime either, so `./dev wheel` names a conda
# environment to take GNU's from. A runtime that the process has already loaded is used in its place.
if(OPWEAVE_WHEEL_OPENMP)
  install(FILES ${OPWEAVE_WHEEL_OPENMP}/lib/libgomp.so.1.0.0 DESTINATION opweave RENAME libgomp.so.1)
  install(FILES ${OPWEAVE_WHEEL_OPENMP}/share/licenses/gcc-libs/RUNTIME.LIBRARY.EXCEPTION.gomp_copy
    DESTINATION ${SKBUILD_METADATA_DIR}/licenses/libgomp RENAME RUNTIME.LIBRARY.EXCEPTION)
endif()
