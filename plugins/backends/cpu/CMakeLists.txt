trainhost_ship_plugin(cpu
  SOURCES attention.c blocks.c convolution.c cpu.c elementwise.c indexing.c matmul.c pool.c reduce.c
          relative.c rowwise.c sweep.c trellis.c walk.c
  LIBRARIES Threads::Threads m)

# Compiles the kernels for one instruction set, with the flags that follow its name.
function(add_cpu_kernels isa)
  add_library(cpu_${isa} OBJECT
    simd/attention.c simd/correlation.c simd/maps.c simd/matrices.c simd/products.c
    simd/relative.c simd/rows.c)
  set_target_properties(cpu_${isa} PROPERTIES
    POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
  target_compile_definitions(cpu_${isa} PRIVATE ISA=${isa})
  target_compile_options(cpu_${isa} PRIVATE -fno-math-errno -ffp-contract=fast ${ARGN})
  target_link_libraries(cpu_${isa} PRIVATE Trainhost::sdk)
  target_link_libraries(cpu_plugin PRIVATE cpu_${isa})
endfunction()

add_cpu_kernels(portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_cpu_kernels(avx2 -mavx2 -mfma)
  add_cpu_kernels(avx512 -mavx512f -mavx512dq -mavx512bw -mavx512vl -mfma)
  target_compile_definitions(cpu_plugin PRIVATE HAVE_X86_KERNELS)
endif()
