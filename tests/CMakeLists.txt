pkg_check_modules(cmocka IMPORTED_TARGET cmocka)
if(NOT cmocka_FOUND)
  message(STATUS "CMocka is missing: the tests are left out")
  return()
endif()

set(TRAINHOST_SHARED "${PROJECT_SOURCE_DIR}/../shared" CACHE PATH
    "Real data for the tests that need it; without it they are skipped")
set(test_plugin_dir "${CMAKE_CURRENT_BINARY_DIR}/plugins")
set(emulated_dir "${CMAKE_CURRENT_BINARY_DIR}/emulated")
string(REPLACE "," "+" sanitizers "${TRAINHOST_SANITIZE}") # a comma would split $<BOOL:>

file(GLOB support CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${support})
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC trainhost_core PkgConfig::cmocka)
target_compile_options(test_support PUBLIC -Wno-unused-parameter) # CMocka's `state`
target_compile_definitions(test_support PUBLIC
  TEST_HOST="$<TARGET_FILE:trainhost>" TEST_PLUGIN_DIR="${TRAINHOST_PLUGIN_DIR}"
  TEST_OWN_PLUGIN_DIR="${test_plugin_dir}" TEST_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
  TEST_EMULATED_DIR="${emulated_dir}" TEST_BUILD_DIR="${CMAKE_BINARY_DIR}"
  TEST_SHARED_DIR="${TRAINHOST_SHARED}" TEST_SANITIZED=$<BOOL:${sanitizers}>)

function(add_test_plugin name)
  trainhost_add_plugin(${name} SOURCES ${ARGN})
  set_target_properties(${name}_plugin PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${test_plugin_dir})
endfunction()

# Plugins that exist only to be tested, and those of the examples.
set(examples ${PROJECT_SOURCE_DIR}/examples)
file(GLOB fixtures CONFIGURE_DEPENDS plugins/*.c ${examples}/gpt/*.c)
foreach(source IN LISTS fixtures)
  cmake_path(GET source STEM name)
  add_test_plugin(${name} ${source})
endforeach()
add_test_plugin(snake ${examples}/custom_op/model.c ${examples}/custom_op/snake.c)

# The sources of `trainhost new`, each as templates/KIND/starter.so.
file(GLOB templates CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/sdk/templates/*/starter.c)
foreach(source IN LISTS templates)
  string(REGEX REPLACE ".*/([a-z]+)/starter.c" "\\1" kind ${source})
  trainhost_add_plugin(starter_${kind} SOURCES ${source})
  set_target_properties(starter_${kind}_plugin PROPERTIES
    OUTPUT_NAME starter LIBRARY_OUTPUT_DIRECTORY templates/${kind})
endforeach()

# GCC 12's leak check can misjudge a plugin's thread-local memory and crash; the rest is for speed.
set(asan_options intercept_tls_get_addr=0:malloc_context_size=8:quarantine_size_mb=32)

function(trainhost_add_test name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE test_support)
  target_compile_options(${name} PRIVATE -O0) # optimizing a test takes longer than it saves
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600 ENVIRONMENT "ASAN_OPTIONS=${asan_options}")
endfunction()

# unit/ drives the host's parts and cli/ the real command line: a program for each file.
file(GLOB programs CONFIGURE_DEPENDS unit/test_*.c cli/test_*.c)
if(NOT TARGET video_common)
  list(FILTER programs EXCLUDE REGEX "/test_yuv420\\.c$")
endif()
foreach(source IN LISTS programs)
  cmake_path(GET source STEM name)
  trainhost_add_test(${name} ${source})
endforeach()

set(zipformer "${PROJECT_SOURCE_DIR}/plugins/models/zipformer")
target_sources(test_transcripts PRIVATE ${zipformer}/edits.c ${zipformer}/spelling.c)
target_include_directories(test_transcripts PRIVATE ${zipformer})

if(TARGET video_common)
  target_link_libraries(test_yuv420 PRIVATE video_common)
  target_include_directories(test_yuv420 PRIVATE ${PROJECT_SOURCE_DIR}/plugins/datasets/video)
endif()

file(GLOB op_cases CONFIGURE_DEPENDS ops/*.c)
list(FILTER op_cases EXCLUDE REGEX "/test_ops\\.c$")
add_library(op_cases STATIC ${op_cases})
target_link_libraries(op_cases PUBLIC test_support)
trainhost_add_test(test_ops ops/test_ops.c)
target_link_libraries(test_ops PRIVATE op_cases)
# The longest test starts first, with few others beside it, to end in time on a slow machine too.
set_tests_properties(test_ops PROPERTIES COST 1000 PROCESSORS 3)

# The single checks that scripts/gpu-check runs.
add_executable(device_check gpu/device_check.c gpu/ops.c gpu/runs.c)
target_link_libraries(device_check PRIVATE op_cases)

# The emulator switches stacks in x86-64 assembly.
if(CUDAToolkit_FOUND AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_subdirectory(cuda)
endif()
# These build plugins as strangers do, which a sanitized host cannot load.
find_package(Python3 3.11 QUIET COMPONENTS Interpreter)
if(Python3_FOUND AND NOT TRAINHOST_SANITIZE)
  foreach(folder docs releases)
    add_test(NAME test_${folder} COMMAND Python3::Interpreter -B -m unittest test_${folder}
      WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/${folder})
    set_tests_properties(test_${folder} PROPERTIES
      TIMEOUT 900 COST 100 ENVIRONMENT "BUILD_DIR=${CMAKE_BINARY_DIR}")
  endforeach()
elseif(NOT TRAINHOST_SANITIZE)
  message(STATUS "Leaving out the tests of the manual and of releases: they need Python 3.11")
endif()
add_subdirectory(fuzz)
add_subdirectory(ranks)
add_subdirectory(wandb)
