trainhost_ship_plugin(videomae
  SOURCES videomae.c cubes.c masks.c pretraining.c classifier.c augment.c layouts.c predict.c
  LIBRARIES PkgConfig::jansson m)
