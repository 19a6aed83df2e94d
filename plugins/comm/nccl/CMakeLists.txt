if(CUDAToolkit_FOUND)
  find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
  find_library(NCCL_LIBRARY NAMES nccl libnccl.so.2 HINTS ${CUDAToolkit_LIBRARY_DIR})
endif()
if(NOT NCCL_INCLUDE_DIR OR NOT NCCL_LIBRARY OR NOT TARGET cuda_plugin)
  message(STATUS "Leaving out the communicator nccl: it needs NCCL and the cuda back end")
  return()
endif()

trainhost_ship_plugin(nccl SOURCES nccl.c LIBRARIES ${NCCL_LIBRARY} CUDA::cudart_static)
target_include_directories(nccl_plugin SYSTEM PRIVATE ${NCCL_INCLUDE_DIR})
# NCCL leaves threads behind, so it must stay loaded.
target_link_options(nccl_plugin PRIVATE LINKER:--exclude-libs,ALL LINKER:-z,nodelete)
