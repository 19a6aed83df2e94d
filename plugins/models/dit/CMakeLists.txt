trainhost_ship_plugin(dit
  SOURCES dit.c variants.c loss.c latents.c packing.c pixels.c positions.c pyramid.c text.c
          transformer.c layouts.c
          sampler.c predict.c pictures.c encoders.c prepare.c
  LIBRARIES PkgConfig::jansson m)
