add_library(trainhost_sdk INTERFACE)
add_library(Trainhost::sdk ALIAS trainhost_sdk)
target_include_directories(trainhost_sdk INTERFACE include)
target_link_libraries(trainhost_sdk INTERFACE m)
include(cmake/TrainhostPlugin.cmake)

# The build folder is laid out as an installation is, so that plugins can be built against either.
include(CMakePackageConfigHelpers)
set(package lib/cmake/Trainhost)
file(MAKE_DIRECTORY ${CMAKE_BINARY_DIR}/include)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/include/trainhost ${CMAKE_BINARY_DIR}/include/trainhost
     SYMBOLIC)
foreach(file TrainhostConfig.cmake TrainhostPlugin.cmake)
  configure_file(cmake/${file} ${CMAKE_BINARY_DIR}/${package}/${file} COPYONLY)
endforeach()
# A later release runs all that was written against an earlier one.
write_basic_package_version_file(${CMAKE_BINARY_DIR}/${package}/TrainhostConfigVersion.cmake
  COMPATIBILITY AnyNewerVersion)
configure_file(trainhost.pc.in ${CMAKE_BINARY_DIR}/lib/pkgconfig/trainhost.pc @ONLY)

install(DIRECTORY include/trainhost DESTINATION include)
install(FILES python/trainhost_expect.py DESTINATION share/trainhost/python)
install(DIRECTORY ${CMAKE_BINARY_DIR}/${package} DESTINATION lib/cmake)
install(FILES ${CMAKE_BINARY_DIR}/lib/pkgconfig/trainhost.pc DESTINATION lib/pkgconfig)
