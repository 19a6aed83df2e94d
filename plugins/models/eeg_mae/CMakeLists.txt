trainhost_ship_plugin(eeg_mae SOURCES eeg_mae.c masking.c network.c loss.c images.c weights.c
                                      predict.c plot.c canvas.c)
