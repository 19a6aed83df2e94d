trainhost_ship_plugin(zipformer SOURCES zipformer.c modules.c hooks.c masks.c front_end.c attention.c
                                        convolution.c layer.c encoder.c loss.c weights.c
                                        transducer.c pruned_loss.c beam.c search.c spelling.c edits.c
                                        transcribe.c)
