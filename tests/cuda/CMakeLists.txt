# The CUDA plugins, built for the CPU from their own sources, with stand-ins for NVIDIA's libraries.
enable_language(CXX)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_FLAGS_RELEASE "-O1")
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/..)
set(backend ${PROJECT_SOURCE_DIR}/plugins/backends/cuda)
set(stand_in_dir ${emulated_dir}/lib)

file(GLOB emulator CONFIGURE_DEPENDS emulator/*.c)
add_library(cuda_emulator SHARED ${emulator})
set_target_properties(cuda_emulator PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${stand_in_dir})
target_include_directories(cuda_emulator SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
target_include_directories(cuda_emulator PUBLIC .)
target_link_libraries(cuda_emulator PUBLIC Trainhost::sdk Threads::Threads)

add_library(emulated_cublaslt SHARED cublaslt.c ${PROJECT_SOURCE_DIR}/core/formats/convert.c)
set_target_properties(emulated_cublaslt PROPERTIES OUTPUT_NAME cublasLt
  SOVERSION ${CUDAToolkit_VERSION_MAJOR} LIBRARY_OUTPUT_DIRECTORY ${stand_in_dir})
target_include_directories(emulated_cublaslt PRIVATE ${PROJECT_SOURCE_DIR}/core)
target_compile_options(emulated_cublaslt PRIVATE -ftree-vectorize)
target_link_libraries(emulated_cublaslt PRIVATE cuda_emulator)

# Compiles the target's .cu files as C++. A misaligned access or an index beyond an array traps.
function(emulate_kernels target)
  get_target_property(kernels ${target} SOURCES)
  list(FILTER kernels INCLUDE REGEX "\\.cu$")
  set(flags -include ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/emulator/kernel_language.h
            -fno-strict-aliasing -fno-exceptions -fno-math-errno)
  if(NOT TRAINHOST_SANITIZE)
    list(APPEND flags -fsanitize=alignment,bounds -fsanitize-undefined-trap-on-error)
  endif()
  set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS "${flags}")
  target_link_libraries(${target} PRIVATE cuda_emulator)
endfunction()

# Builds NAME.so among the emulated plugins, as the target emulated_NAME_plugin.
function(add_emulated_plugin name)
  trainhost_add_plugin(emulated_${name} ${ARGN})
  set_target_properties(emulated_${name}_plugin PROPERTIES
    OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${emulated_dir} CXX_VISIBILITY_PRESET hidden)
  target_compile_definitions(emulated_${name}_plugin PRIVATE LIBRARY_FOLDER="${stand_in_dir}")
  emulate_kernels(emulated_${name}_plugin)
endfunction()

file(GLOB sources CONFIGURE_DEPENDS ${backend}/*.c ${backend}/kernels/*.cu)
include(${backend}/cudnn/sources.cmake)
add_emulated_plugin(cuda SOURCES ${sources} ${cudnn_sources} LIBRARIES ${CMAKE_DL_LIBS})
add_dependencies(emulated_cuda_plugin emulated_cublaslt)
if(CUDNN_INCLUDE_DIR)
  target_include_directories(emulated_cuda_plugin SYSTEM PRIVATE ${CUDNN_INCLUDE_DIR})
  add_subdirectory(cudnn)
endif()

file(GLOB sources ${examples}/custom_op/*.c ${examples}/custom_op/*.cu)
add_emulated_plugin(snake SOURCES ${sources})
target_compile_definitions(emulated_snake_plugin PRIVATE SNAKE_HAS_CUDA)

add_library(planted_bugs SHARED planted_bugs.cu)
emulate_kernels(planted_bugs)

# A short rehearsal, so that the script still works on the day that a GPU is at hand.
if(NOT TRAINHOST_SANITIZE)
  add_test(NAME gpu_check
    COMMAND ${PROJECT_SOURCE_DIR}/scripts/gpu-check --emulated --logs gpu-check
            fallbacks resume nccl)
  set_tests_properties(gpu_check PROPERTIES ENVIRONMENT "BUILD_DIR=${CMAKE_BINARY_DIR}")
endif()

file(GLOB programs CONFIGURE_DEPENDS test_*.c)
foreach(source IN LISTS programs)
  cmake_path(GET source STEM name)
  trainhost_add_test(${name} ${source})
  target_link_libraries(${name} PRIVATE cuda_emulator)
  add_dependencies(${name} emulated_cuda_plugin)
endforeach()
target_link_libraries(test_emulator PRIVATE planted_bugs emulated_cublaslt)
