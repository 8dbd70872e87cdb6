# The headers of cudnn-frontend, as the target cudnn_frontend if they can be had. They come from
# CUDNN_FRONTEND_INCLUDE_DIR, from an installation of the pinned version, or from NVIDIA's wheel,
# which pip downloads into the build folder.
set(CUDNN_FRONTEND_INCLUDE_DIR "" CACHE PATH "The folder of cudnn_frontend.h, for an offline build")
set(cudnn_frontend_version 1.28.0)
set(cudnn_frontend_sha256 26cd299d202e832a1d562510d6844dc7c6f256cb1b4f0f29d5b2fa0b34f05e98)

function(validate_cudnn_frontend valid folder)
  set(version "")
  if(EXISTS ${folder}/cudnn_frontend_version.h)
    file(STRINGS ${folder}/cudnn_frontend_version.h version REGEX "_(MAJOR|MINOR|PATCH)_VERSION [0-9]")
    list(TRANSFORM version REPLACE ".* " "")
    list(JOIN version . version)
  endif()
  if(NOT version STREQUAL cudnn_frontend_version)
    set(${valid} FALSE PARENT_SCOPE)
  endif()
endfunction()

# Every wheel has the same headers, so one is named whatever the host and its Python are.
function(download_cudnn_frontend folder)
  find_package(Python3 QUIET COMPONENTS Interpreter)
  if(NOT Python3_FOUND)
    return()
  endif()
  message(STATUS "Downloading cudnn-frontend ${cudnn_frontend_version} with pip")
  # While it builds a wheel, pip hides itself through the variables that -E ignores.
  execute_process(COMMAND ${Python3_EXECUTABLE} -E -m pip download --quiet --no-deps --retries 1
    --disable-pip-version-check --only-binary :all: --python-version 3.13
    --platform manylinux_2_28_x86_64 --dest ${folder} nvidia-cudnn-frontend==${cudnn_frontend_version})
  file(GLOB wheel ${folder}/*-${cudnn_frontend_version}-*.whl)
  if(wheel)
    file(SHA256 ${wheel} hash)
    if(NOT hash STREQUAL cudnn_frontend_sha256)
      message(FATAL_ERROR "${wheel} has the hash ${hash}, expected ${cudnn_frontend_sha256}")
    endif()
    file(ARCHIVE_EXTRACT INPUT ${wheel} DESTINATION ${folder} PATTERNS include/* */licenses/*)
    file(REMOVE ${wheel})
  endif()
endfunction()

function(find_cudnn_frontend)
  set(search cudnn_frontend.h VALIDATOR validate_cudnn_frontend NO_CACHE)
  if(CUDNN_FRONTEND_INCLUDE_DIR)
    find_path(headers ${search} PATHS ${CUDNN_FRONTEND_INCLUDE_DIR} NO_DEFAULT_PATH)
    if(NOT headers)
      message(FATAL_ERROR "CUDNN_FRONTEND_INCLUDE_DIR is ${CUDNN_FRONTEND_INCLUDE_DIR}, expected "
        "the headers of cudnn-frontend ${cudnn_frontend_version}")
    endif()
  endif()
  set(download ${PROJECT_BINARY_DIR}/cudnn_frontend)
  find_path(headers ${search} HINTS ${download}/include ${cuDNN_INCLUDE_DIR})
  if(NOT headers)
    download_cudnn_frontend(${download})
    find_path(headers ${search} HINTS ${download}/include)
  endif()
  if(headers)
    add_library(cudnn_frontend INTERFACE IMPORTED)
    target_include_directories(cudnn_frontend SYSTEM INTERFACE ${headers})
  endif()
endfunction()

find_cudnn_frontend()
