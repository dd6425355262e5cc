cmake_minimum_required(VERSION 3.25)
project(Kiln VERSION 0.1.0 LANGUAGES C CXX)

option(KILN_BUILD_COMPILER "Build the compiler as well as the runtime" ON)
option(KILN_WARNINGS_AS_ERRORS "Treat compiler warnings as errors" OFF)
set(KILN_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
# A change inside a shared library does not relink its users.
set(CMAKE_LINK_DEPENDS_NO_SHARED ON)

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(KilnOptions)

add_subdirectory(lib/Runtime)

if(KILN_BUILD_COMPILER)
  include(KilnMlir)
  add_subdirectory(lib/Support)
  add_subdirectory(dialects)
  add_subdirectory(passes)
  add_subdirectory(lib/Plugin)
  add_subdirectory(lib/Import)
  add_subdirectory(lib/Compiler)
  add_subdirectory(lib/Verify)
  add_subdirectory(lib/Driver)
endif()

add_subdirectory(tools)
add_subdirectory(python)
if(NOT SKBUILD)
  add_subdirectory(test)
endif()

include(KilnInstall)
