add_executable(score_shapes score_shapes.c)
target_link_libraries(score_shapes PRIVATE trainhost_core)
set_target_properties(score_shapes PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bench)

add_executable(read_samples read_samples.c)
target_link_libraries(read_samples PRIVATE trainhost_core)
