# The package HalideNb, which builds libraries from Python Generators. See docs/aot.md.
#
#   cmake -DHalideNb_DIR="$(halide-nb cmake-dir)" ...

cmake_minimum_required(VERSION 3.22)
include(CMakeFindDependencyMacro)
find_dependency(Threads)

# This folder is PREFIX/lib/pythonX.Y/site-packages/halide_nb/aot/cmake, once it is installed.
# An editable install is elsewhere, and gets the Python on PATH.
if(CMAKE_CURRENT_LIST_DIR MATCHES "-packages/halide_nb/aot/cmake$")
  get_filename_component(_halide_nb_bin "${CMAKE_CURRENT_LIST_DIR}/../../../../../../bin" ABSOLUTE)
endif()
find_program(HalideNb_PYTHON NAMES python3 python HINTS ${_halide_nb_bin} NO_CMAKE_FIND_ROOT_PATH
             DOC "The Python that runs Generators")
execute_process(COMMAND "${HalideNb_PYTHON}" -c "import halide_nb; print(halide_nb.get_host_target())"
                OUTPUT_VARIABLE HalideNb_HOST_TARGET OUTPUT_STRIP_TRAILING_WHITESPACE
                RESULT_VARIABLE _halide_nb_failed ERROR_QUIET)
if(_halide_nb_failed)
  set(HalideNb_FOUND FALSE)
  set(HalideNb_NOT_FOUND_MESSAGE
      "${HalideNb_PYTHON} cannot import halide_nb. Set HalideNb_PYTHON to a Python that can.")
  return()
endif()
set(HalideNb_HOST_TARGET "${HalideNb_HOST_TARGET}" CACHE INTERNAL "")

if(DEFINED ENV{HL_TARGET})
  set(_halide_nb_default "$ENV{HL_TARGET}")
elseif(CMAKE_CROSSCOMPILING)
  set(_halide_nb_default cmake)
else()
  set(_halide_nb_default host)
endif()
set(Halide_TARGET "${_halide_nb_default}" CACHE STRING "The target of libraries that name none")

include("${CMAKE_CURRENT_LIST_DIR}/Targets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/Libraries.cmake")
