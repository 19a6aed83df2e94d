trainhost_ship_plugin(jsonl SOURCES jsonl.c)
