//go:build race

package selftest_test

// raceStride thins out the sweeps, which the race detector makes many times slower. "make test-sweeps" runs them whole, without.
const raceStride = 17
