trainhost_ship_plugin(adamw SOURCES adamw.c)
