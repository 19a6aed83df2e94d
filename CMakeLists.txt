cmake_minimum_required(VERSION 3.20)
project(trainhost VERSION 1.0.0 DESCRIPTION "A plugin host for training neural networks" LANGUAGES C)

option(TRAINHOST_WERROR "Treat warnings as errors" OFF)
set(TRAINHOST_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")
set(TRAINHOST_CUDA AUTO CACHE STRING "Build the CUDA plugins: ON, OFF, or AUTO if there is a toolkit")
set(TRAINHOST_CUDA_ARCHITECTURES "80;89;90" CACHE STRING
    "GPUs to compile for; with none, only the tests' emulated CUDA plugins are built")

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_C_FLAGS_RELEASE "-O2")
# GCC would copy and clear middling structs with `rep` instructions, which are slow to start.
if(CMAKE_C_COMPILER_ID STREQUAL "GNU" AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_compile_options($<$<COMPILE_LANGUAGE:C>:-mstringop-strategy=libcall>)
endif()

add_compile_definitions(_GNU_SOURCE)
set(warnings -Wall -Wextra -Wshadow -Wvla -Wno-missing-field-initializers)
if(CMAKE_C_COMPILER_ID STREQUAL "GNU")
  list(APPEND warnings -Wno-format-truncation) # messages are cut on purpose
else()
  list(APPEND warnings -Wno-pass-failed) # a request to unroll is only a hint
endif()
if(TRAINHOST_WERROR)
  list(APPEND warnings -Werror)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:${warnings}>"
                    "$<$<COMPILE_LANGUAGE:C>:-Wstrict-prototypes;-Wmissing-prototypes>")
if(TRAINHOST_SANITIZE)
  add_compile_options(-fsanitize=${TRAINHOST_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer -O1 -g1)
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-fno-sanitize=vptr>) # it needs a host in C++
  add_link_options(-fsanitize=${TRAINHOST_SANITIZE})
endif()

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(jansson REQUIRED IMPORTED_TARGET jansson)

include(cmake/Cuda.cmake)

# The host finds its plugins at ../lib/trainhost, in the build folder as when installed.
set(TRAINHOST_PLUGIN_DIR "${CMAKE_BINARY_DIR}/lib/trainhost")

# An installation can be moved: it finds libraries in its own lib/ first, then where they were.
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME main)

add_subdirectory(sdk)
add_subdirectory(core)
add_subdirectory(plugins)
add_subdirectory(bench)
add_subdirectory(packaging)

include(CTest)
if(BUILD_TESTING)
  add_subdirectory(tests)
endif()
