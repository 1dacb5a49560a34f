//go:build race

package reliability

// raceStride thins out the sweep, which the race detector makes many times slower. "make test" also runs it whole, without.
const raceStride = 11
