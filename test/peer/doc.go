// Package peer holds the simulated cloud against a client that this project did not write: the official controller.
// Its tests need the build tag "peer", that controller's binary in $PEER_BIN, and a network with only loopback.
// "make test-peer" arranges all three.
package peer
