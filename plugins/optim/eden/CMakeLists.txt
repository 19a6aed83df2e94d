trainhost_ship_plugin(eden SOURCES eden.c)
