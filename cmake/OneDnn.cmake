# Sets opweave_has_onednn, and defines DNNL::dnnl if it is true.
set(opweave_has_onednn FALSE)
if(OPWEAVE_ONEDNN STREQUAL AUTO)
  find_package(dnnl 3 QUIET)
elseif(OPWEAVE_ONEDNN)
  find_package(dnnl 3 REQUIRED)
endif()

if(OPWEAVE_ONEDNN AND dnnl_FOUND)
  set(opweave_has_onednn TRUE)
else()
  message(STATUS "Building without oneDNN 3: gradients of convolutions, and some unusual ones, will be slower")
endif()
