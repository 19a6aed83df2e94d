pkg_check_modules(curl QUIET IMPORTED_TARGET libcurl>=7.85 libcrypto)
if(NOT curl_FOUND)
  message(STATUS "Leaving out the logger wandb: it needs libcurl 7.85 or later, and libcrypto")
  return()
endif()

trainhost_ship_plugin(wandb
  SOURCES wandb.c settings.c account.c netrc.c http.c api.c stream.c row.c media.c python_json.c
  LIBRARIES PkgConfig::curl PkgConfig::jansson m)
# A name lookup that was given up leaves its thread behind, so the libraries must stay loaded.
target_link_options(wandb_plugin PRIVATE LINKER:-z,nodelete)
