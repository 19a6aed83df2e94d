trainhost_ship_plugin(video_vae SOURCES video_vae.c network.c sizes.c pieces.c seams.c predict.c)
