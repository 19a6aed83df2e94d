trainhost_ship_plugin(scaled_adam SOURCES scaled_adam.c)
