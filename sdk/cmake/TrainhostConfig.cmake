# find_package(Trainhost) gives trainhost_add_plugin(), the headers as Trainhost::sdk, and the
# program as Trainhost::host.
if(NOT TARGET Trainhost::sdk)
  # By the real path, since /lib is often a link to /usr/lib.
  get_filename_component(_trainhost_prefix "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
  get_filename_component(_trainhost_prefix "${_trainhost_prefix}/../../.." ABSOLUTE)
  add_library(Trainhost::sdk INTERFACE IMPORTED)
  set_target_properties(Trainhost::sdk PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES "${_trainhost_prefix}/include" INTERFACE_LINK_LIBRARIES m)
  add_executable(Trainhost::host IMPORTED)
  set_target_properties(Trainhost::host PROPERTIES
    IMPORTED_LOCATION "${_trainhost_prefix}/bin/trainhost")
  unset(_trainhost_prefix)
endif()
include("${CMAKE_CURRENT_LIST_DIR}/TrainhostPlugin.cmake")
