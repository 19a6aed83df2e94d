trainhost_ship_plugin(sgd SOURCES sgd.c)
