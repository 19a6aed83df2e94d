trainhost_ship_plugin(reference SOURCES reference.c)
