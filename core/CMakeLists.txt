pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)
pkg_check_modules(libarchive REQUIRED IMPORTED_TARGET libarchive)

# All but main() is a library, so that tests can drive its parts.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/cli/main\\.c$")

# The report's page is kept as web files, and compiled in as the bytes of a string.
foreach(part html css js)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS report/page.${part})
  file(READ report/page.${part} hex HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${hex}")
  string(APPEND page "const unsigned char report_${part}[] = {${bytes}0};\n")
endforeach()
file(CONFIGURE OUTPUT report_page.c CONTENT "${page}")

add_library(trainhost_core STATIC ${sources} ${CMAKE_CURRENT_BINARY_DIR}/report_page.c)
set_source_files_properties(ranks/combine.c PROPERTIES COMPILE_OPTIONS -ftree-vectorize)
target_include_directories(trainhost_core PUBLIC .)
target_compile_definitions(trainhost_core PUBLIC TRAINHOST_VERSION="${PROJECT_VERSION}")
target_link_libraries(trainhost_core PUBLIC
  Trainhost::sdk PkgConfig::jansson PkgConfig::xxhash PkgConfig::libarchive
  Threads::Threads ${CMAKE_DL_LIBS})

add_executable(trainhost cli/main.c)
target_link_libraries(trainhost PRIVATE trainhost_core)
set_target_properties(trainhost PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin
  INSTALL_RPATH "$ORIGIN/../lib")
install(TARGETS trainhost RUNTIME DESTINATION bin)
