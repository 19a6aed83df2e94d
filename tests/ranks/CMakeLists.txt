# `drill` is a job that does nothing but use its team; the tests start it as they would trainhost.
add_executable(drill drill.c drill_collectives.c)
target_link_libraries(drill PRIVATE trainhost_core)
set_target_properties(drill PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)
target_compile_definitions(drill PRIVATE TEST_PLUGIN_DIR="${TRAINHOST_PLUGIN_DIR}")

file(GLOB programs CONFIGURE_DEPENDS test_*.c)
foreach(source IN LISTS programs)
  cmake_path(GET source STEM name)
  trainhost_add_test(${name} ${source} jobs.c)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)
  target_compile_definitions(${name} PRIVATE DRILL="$<TARGET_FILE:drill>")
endforeach()
