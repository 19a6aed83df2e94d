if(NOT TARGET video_plugin OR NOT TARGET t5_plugin)
  message(STATUS "Leaving out the fuzz targets: they need the plugins video and t5")
  return()
endif()

# A few parsers are linked in, as their plugins would do much else to reach them.
pkg_check_modules(fuzz_needs REQUIRED IMPORTED_TARGET libavcodec)
set(plugins ${PROJECT_SOURCE_DIR}/plugins)
set(encoders ${plugins}/models/text_encoders)
file(GLOB tokenizers CONFIGURE_DEPENDS ${encoders}/clip/*.c ${encoders}/t5/*.c)
list(FILTER tokenizers EXCLUDE REGEX "/(clip|t5)\\.c$")
add_library(fuzz_targets STATIC fuzz.c targets.c envelopes.c values.c readers.c tokenizers.c
  ${tokenizers} ${plugins}/datasets/video/decoding/exif.c ${plugins}/loggers/wandb/netrc.c
  ${plugins}/loggers/wandb/python_json.c)
target_include_directories(fuzz_targets PRIVATE ${plugins})
target_include_directories(fuzz_targets SYSTEM PRIVATE ${fuzz_needs_INCLUDE_DIRS})
target_link_libraries(fuzz_targets PUBLIC test_support text_encoders_common)

trainhost_add_test(test_fuzz test_fuzz.c)
target_link_libraries(test_fuzz PRIVATE fuzz_targets)
set_target_properties(test_fuzz PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)

if(TRAINHOST_SANITIZE MATCHES "fuzzer")
  add_executable(fuzzer libfuzzer.c)
  target_link_libraries(fuzzer PRIVATE fuzz_targets)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
  set_target_properties(fuzzer PROPERTIES ENABLE_EXPORTS ON # the plugins report to it
    RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
  foreach(plugin eeg video images speech latents shapes mlp dit reference adamw cosine constant
                 ema running_mean csv jsonl tensorboard)
    add_dependencies(fuzzer ${plugin}_plugin)
  endforeach()
endif()
