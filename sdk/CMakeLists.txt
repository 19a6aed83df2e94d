add_library(trainhost_sdk INTERFACE)
add_library(Trainhost::sdk ALIAS trainhost_sdk)
target_include_directories(trainhost_sdk INTERFACE include)
target_link_libraries(trainhost_sdk INTERFACE m)
include(cmake/TrainhostPlugin.cmake)

install(DIRECTORY include/trainhost DESTINATION include)
