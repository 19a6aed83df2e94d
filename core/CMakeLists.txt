pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)
pkg_check_modules(libarchive REQUIRED IMPORTED_TARGET libarchive)
find_package(Iconv REQUIRED) # a part of glibc, but conda puts its own first

# All but main() is a library, so that tests can drive its parts.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/(cli/main|plugins/thread_starts)\\.c$")

# Appends to the variable `to` the C of an array `name`: a file's bytes and a closing zero.
function(trainhost_embed to name path)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  file(READ ${path} hex HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${hex}")
  set(${to} "${${to}}const unsigned char ${name}[] = {${bytes}0};\n" PARENT_SCOPE)
endfunction()

# The report's page is kept as web files.
foreach(part html css js)
  trainhost_embed(page report_${part} report/page.${part})
endforeach()
file(CONFIGURE OUTPUT report_page.c CONTENT "${page}")
include(scaffold/Templates.cmake)

add_library(trainhost_core STATIC ${sources} ${CMAKE_CURRENT_BINARY_DIR}/report_page.c
            ${CMAKE_CURRENT_BINARY_DIR}/templates.c)
set_source_files_properties(ranks/combine.c PROPERTIES COMPILE_OPTIONS -ftree-vectorize)
target_include_directories(trainhost_core PUBLIC .)
target_compile_definitions(trainhost_core PUBLIC TRAINHOST_VERSION="${PROJECT_VERSION}")
target_link_libraries(trainhost_core PUBLIC
  Trainhost::sdk PkgConfig::jansson PkgConfig::xxhash PkgConfig::libarchive Iconv::Iconv
  Threads::Threads ${CMAKE_DL_LIBS})

add_executable(trainhost cli/main.c)
if(NOT TRAINHOST_SANITIZE) # a sanitizer stands in for pthread_create itself
  target_sources(trainhost PRIVATE plugins/thread_starts.c)
endif()
target_link_libraries(trainhost PRIVATE trainhost_core)
set_target_properties(trainhost PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin
  INSTALL_RPATH "$ORIGIN/../lib")
install(TARGETS trainhost RUNTIME DESTINATION bin)
