trainhost_ship_plugin(console SOURCES console.c)
