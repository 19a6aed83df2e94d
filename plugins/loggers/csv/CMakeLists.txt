trainhost_ship_plugin(csv SOURCES csv.c)
