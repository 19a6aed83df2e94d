trainhost_ship_plugin(latents SOURCES latents.c annotations.c stored.c inspect.c
                      LIBRARIES PkgConfig::jansson m)
