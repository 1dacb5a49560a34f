//go:build race

package restores

// raceSample thins out the sweep, which the race detector makes many times slower. "make test-sweeps" runs it whole, without.
const raceSample = 11
