trainhost_ship_plugin(cosine SOURCES cosine.c)
