trainhost_ship_plugin(shapes SOURCES shapes.c)
