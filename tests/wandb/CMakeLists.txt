find_package(Python3 3.10 QUIET COMPONENTS Interpreter)
if(NOT TARGET wandb_plugin OR NOT Python3_FOUND)
  message(STATUS "Leaving out the tests of wandb: they need that plugin, and Python")
  return()
endif()

# Linked without libcurl, so that it can look at any address but reach none.
set(plugin ${PROJECT_SOURCE_DIR}/plugins/loggers/wandb)
pkg_check_modules(crypto REQUIRED IMPORTED_TARGET libcrypto)
trainhost_add_test(test_wandb_parts test_wandb_parts.c ${plugin}/account.c ${plugin}/netrc.c
  ${plugin}/settings.c ${plugin}/python_json.c ${plugin}/row.c)
target_include_directories(test_wandb_parts PRIVATE ${plugin}/..)
target_link_libraries(test_wandb_parts PRIVATE PkgConfig::crypto)
set_target_properties(test_wandb_parts PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)

# The server is shared with tests/interop, and so is in Python. These need its standard library alone.
foreach(name test_wandb_runs test_wandb_faults)
  add_test(NAME ${name} COMMAND Python3::Interpreter -B -m unittest ${name}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600 ENVIRONMENT
    "TRAINHOST_HOST=$<TARGET_FILE:trainhost>;ASAN_OPTIONS=${asan_options}")
endforeach()
