trainhost_ship_plugin(replay SOURCES replay.c)
