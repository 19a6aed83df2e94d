trainhost_ship_plugin(dit SOURCES dit.c loss.c packing.c pixels.c pyramid.c sampler.c text.c
                                  transformer.c predict.c)
