trainhost_ship_plugin(tensorboard SOURCES tensorboard.c events.c protobuf.c)
