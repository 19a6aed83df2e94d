add_library(emulated_cudnn MODULE descriptors.c execution.c h100.c operations.c
  ${PROJECT_SOURCE_DIR}/core/formats/convert.c)
set_target_properties(emulated_cudnn PROPERTIES OUTPUT_NAME cudnn SUFFIX .so.9
  LIBRARY_OUTPUT_DIRECTORY ${stand_in_dir})
target_include_directories(emulated_cudnn PRIVATE ${PROJECT_SOURCE_DIR}/core)
target_include_directories(emulated_cudnn SYSTEM PRIVATE ${CUDNN_INCLUDE_DIR})
target_compile_options(emulated_cudnn PRIVATE -ftree-vectorize)
target_link_libraries(emulated_cudnn PRIVATE cuda_emulator ${CMAKE_DL_LIBS})
add_dependencies(emulated_cuda_plugin emulated_cudnn)

# cuDNN looks up many of the driver's functions. Those that driver.c lacks fail as the stub's do.
find_file(CUDA_DRIVER_STUB libcuda.so HINTS ${CUDAToolkit_LIBRARY_DIR}/stubs)
execute_process(COMMAND ${CMAKE_NM} --dynamic ${CUDA_DRIVER_STUB} OUTPUT_VARIABLE symbols)
string(REGEX MATCHALL " cu[A-Za-z0-9_]+" functions "${symbols}")
list(TRANSFORM functions REPLACE "(.+)" "FAILING(\\1)\n")
string(JOIN "" failing ${functions})
file(CONFIGURE OUTPUT failing.inc CONTENT "${failing}")
add_library(idle_driver SHARED driver.c failing_driver.c)
target_include_directories(idle_driver PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
set_target_properties(idle_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1)
target_compile_options(idle_driver PRIVATE -Wno-unused-parameter -Wno-missing-prototypes)
target_link_libraries(idle_driver PRIVATE cuda_emulator)
add_dependencies(emulated_cudnn idle_driver)

find_library(CUDNN_LIBRARY NAMES libcudnn.so.9 HINTS ${CUDAToolkit_LIBRARY_DIR})
target_compile_definitions(emulated_cudnn PRIVATE
  REAL_CUDNN="${CUDNN_LIBRARY}" IDLE_DRIVER="$<TARGET_FILE:idle_driver>")

file(GLOB op_table ${PROJECT_SOURCE_DIR}/tests/ops/*.c)
list(FILTER op_table EXCLUDE REGEX "/test_ops\\.c$")
trainhost_add_test(test_cudnn test_cudnn.c ${op_table})
set(programs test_cudnn)
# The sanitizers would only watch NVIDIA's code there.
if(CUDNN_LIBRARY AND CUDA_DRIVER_STUB AND NOT TRAINHOST_SANITIZE)
  trainhost_add_test(test_cudnn_plans test_cudnn_plans.c)
  list(APPEND programs test_cudnn_plans)
endif()
foreach(name IN LISTS programs)
  target_link_libraries(${name} PRIVATE cuda_emulator)
  add_dependencies(${name} emulated_cuda_plugin)
endforeach()
