trainhost_ship_plugin(tcp SOURCES tcp.c rendezvous.c sockets.c LIBRARIES m)
