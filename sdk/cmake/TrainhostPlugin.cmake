# trainhost_add_plugin(NAME SOURCES file... [LIBRARIES target...])
#
# Builds NAME.so, as the target NAME_plugin. It exports the entry point alone, and linking fails if
# it needs a symbol that none of its own libraries has.
function(trainhost_add_plugin name)
  cmake_parse_arguments(PLUGIN "" "" "SOURCES;LIBRARIES" ${ARGN})
  add_library(${name}_plugin MODULE ${PLUGIN_SOURCES})
  set_target_properties(${name}_plugin PROPERTIES
    OUTPUT_NAME ${name} PREFIX "" C_VISIBILITY_PRESET hidden CXX_VISIBILITY_PRESET hidden
    CUDA_VISIBILITY_PRESET hidden)
  target_link_libraries(${name}_plugin PRIVATE Trainhost::sdk ${PLUGIN_LIBRARIES})
  if(NOT TRAINHOST_SANITIZE) # clang leaves a sanitizer's runtime to the program
    target_link_options(${name}_plugin PRIVATE LINKER:--no-undefined)
  endif()
endfunction()
