trainhost_ship_plugin(ema SOURCES ema.c)
