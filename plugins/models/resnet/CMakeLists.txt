trainhost_ship_plugin(resnet SOURCES resnet.c)
