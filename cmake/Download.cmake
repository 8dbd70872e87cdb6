# Puts the dependencies into the build folder, as OPWEAVE_DOWNLOAD says. It then sets
# opweave_bundled to the libraries that an installation must contain, and opweave_licenses to the
# folder of their licences.
set(opweave_bundled "")
set(download ${PROJECT_BINARY_DIR}/download)
set(done ${download}/done)

if(OPWEAVE_DOWNLOAD STREQUAL AUTO AND NOT EXISTS ${done})
  find_package(dlpack QUIET)
  find_package(Eigen3 QUIET NO_MODULE)
  find_package(hwy 1.2 QUIET)
  find_package(nlohmann_json 3.11 QUIET)
  find_package(xxHash QUIET)
  find_package(CLI11 QUIET)
  find_package(miniz QUIET)
  if(dlpack_FOUND AND Eigen3_FOUND AND hwy_FOUND AND nlohmann_json_FOUND AND xxHash_FOUND
      AND (NOT OPWEAVE_PROGRAM OR (CLI11_FOUND AND miniz_FOUND)))
    return()
  endif()
elseif(NOT OPWEAVE_DOWNLOAD)
  return()
endif()

set(script ${CMAKE_CURRENT_LIST_DIR}/download.py)
set(pins ${PROJECT_SOURCE_DIR}/environment.yml)
if(${script} IS_NEWER_THAN ${done} OR ${pins} IS_NEWER_THAN ${done})
  message(STATUS "Downloading opweave's dependencies from conda-forge; OPWEAVE_DOWNLOAD=OFF prevents that")
  file(REMOVE_RECURSE ${download})
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
  # A wheel's build has these two from pyproject.toml.
  if(NOT SKBUILD)
    file(STRINGS ${PROJECT_SOURCE_DIR}/pyproject.toml requirements REGEX "^requires = ")
    string(REGEX MATCHALL "(py-rattler|lief)[^\"]*" tools "${requirements}")
    execute_process(COMMAND ${Python_EXECUTABLE} -m pip install --quiet --disable-pip-version-check
      --target ${download}/tools ${tools} COMMAND_ERROR_IS_FATAL ANY)
  endif()
  execute_process(COMMAND ${CMAKE_COMMAND} -E env --modify PYTHONPATH=path_list_prepend:${download}/tools
    ${Python_EXECUTABLE} ${script} ${pins} ${download} COMMAND_ERROR_IS_FATAL ANY)
  file(TOUCH ${done})
endif()

list(PREPEND CMAKE_PREFIX_PATH ${download}/prefix)
file(GLOB opweave_bundled ${download}/prefix/lib/libopweave-*)
set(opweave_licenses ${download}/licenses)
