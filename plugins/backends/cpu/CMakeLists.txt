trainhost_ship_plugin(cpu
  SOURCES attention.c blocks.c convolution.c cpu.c elementwise.c indexing.c matmul.c pool.c reduce.c
          relative.c rowwise.c sweep.c trellis.c walk.c
  LIBRARIES Threads::Threads m)

set(every_isa simd/attention.c simd/correlation.c simd/maps.c simd/matrices.c simd/products.c
              simd/relative.c simd/rows.c)

# Compiles kernels for one instruction set, with the flags that follow.
function(add_cpu_kernels isa sources)
  add_library(cpu_${isa} OBJECT ${sources})
  set_target_properties(cpu_${isa} PROPERTIES
    POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
  target_compile_definitions(cpu_${isa} PRIVATE ISA=${isa})
  target_compile_options(cpu_${isa} PRIVATE -fno-math-errno -ffp-contract=fast ${ARGN})
  target_link_libraries(cpu_${isa} PRIVATE Trainhost::sdk)
  target_link_libraries(cpu_plugin PRIVATE cpu_${isa})
endfunction()

add_cpu_kernels(portable "${every_isa}")
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx512 -mavx512f -mavx512dq -mavx512bw -mavx512vl -mfma)
  add_cpu_kernels(avx2 "${every_isa}" -mavx2 -mfma)
  add_cpu_kernels(avx512 "${every_isa}" ${avx512})
  target_compile_definitions(cpu_plugin PRIVATE HAVE_X86_KERNELS)
  include(CheckCCompilerFlag)
  check_c_compiler_flag(-mavx512bf16 compiler_has_bfloat16)
  if(compiler_has_bfloat16)
    add_cpu_kernels(bfloat16 simd/bfloat16.c ${avx512} -mavx512bf16)
    target_compile_definitions(cpu_plugin PRIVATE HAVE_BFLOAT16_KERNELS)
  endif()
endif()
