# Every plugin has a folder of its own. One that needs a library which is missing is left out.
function(trainhost_ship_plugin name)
  trainhost_add_plugin(${name} ${ARGN})
  set_target_properties(${name}_plugin PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${TRAINHOST_PLUGIN_DIR}
    INSTALL_RPATH "$ORIGIN/..")
  if(TRAINHOST_SANITIZE AND CMAKE_CURRENT_SOURCE_DIR MATCHES "/plugins/models/[^/]+$")
    target_compile_options(${name}_plugin PRIVATE -O0) # a model only records; this builds faster
  endif()
  set(component ${CMAKE_INSTALL_DEFAULT_COMPONENT_NAME})
  if(name MATCHES "^(cuda|nccl)$")
    set(component cuda)
  endif()
  install(TARGETS ${name}_plugin LIBRARY DESTINATION lib/trainhost COMPONENT ${component})
  set_property(GLOBAL APPEND PROPERTY TRAINHOST_SHIPPED ${name}_plugin)
endfunction()

file(GLOB lists CONFIGURE_DEPENDS */*/CMakeLists.txt)
foreach(list IN LISTS lists)
  cmake_path(GET list PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
