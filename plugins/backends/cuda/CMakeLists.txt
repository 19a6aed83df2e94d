if(NOT BUILDS_FOR_GPUS)
  return()
endif()
enable_language(CUDA)

# NVIDIA's large libraries are opened once a GPU has been found, and not linked.
file(GLOB sources CONFIGURE_DEPENDS *.c kernels/*.cu)
include(cudnn/sources.cmake)
trainhost_ship_plugin(cuda SOURCES ${sources} ${cudnn_sources}
  LIBRARIES CUDA::cudart_static ${CMAKE_DL_LIBS})
target_include_directories(cuda_plugin SYSTEM PRIVATE ${cudnn_include_dirs})
target_compile_definitions(cuda_plugin PRIVATE LIBRARY_FOLDER="${CUDAToolkit_LIBRARY_DIR}")
target_link_options(cuda_plugin PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(cuda_plugin PROPERTIES
  CUDA_STANDARD 17 CUDA_ARCHITECTURES OFF CUDA_VISIBILITY_PRESET hidden)

# No kernel needs more than the oldest architecture offers. So its PTX is made once, assembled for
# each, and kept for later chips.
set(architectures ${TRAINHOST_CUDA_ARCHITECTURES})
list(SORT architectures COMPARE NATURAL)
list(GET architectures 0 oldest)
list(JOIN architectures ",sm_" chips)
set(flags --gpu-architecture=compute_${oldest} --gpu-code=compute_${oldest},sm_${chips}
          -Xptxas=--warn-on-spills)
if(TRAINHOST_WERROR)
  list(APPEND flags --Werror=all-warnings -Xptxas=--warning-as-error)
endif()
target_compile_options(cuda_plugin PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${flags}>")
