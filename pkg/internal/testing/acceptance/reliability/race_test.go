//go:build race

package reliability

// raceStride thins out the sweep, which the race detector makes many times slower. "make test-sweeps" runs it whole, without.
const raceStride = 11
