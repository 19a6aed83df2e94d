trainhost_ship_plugin(mlp SOURCES mlp.c)
