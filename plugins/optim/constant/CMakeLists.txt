trainhost_ship_plugin(constant SOURCES constant.c)
