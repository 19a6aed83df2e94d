add_executable(score_shapes score_shapes.c)
target_link_libraries(score_shapes PRIVATE trainhost_core)

add_executable(read_samples read_samples.c)
target_link_libraries(read_samples PRIVATE trainhost_core)
