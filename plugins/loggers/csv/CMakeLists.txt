trainhost_ship_plugin(csv SOURCES csv.c table.c)
