pkg_check_modules(latents_needs QUIET IMPORTED_TARGET libutf8proc)
if(NOT latents_needs_FOUND)
  message(STATUS "Leaving out the dataset plugin latents: it needs utf8proc")
  return()
endif()

trainhost_ship_plugin(latents SOURCES latents.c annotations.c stored.c inspect.c
                      LIBRARIES PkgConfig::latents_needs PkgConfig::jansson m)
