//go:build race

package reliability

// stride thins out the sweep, which the race detector makes many times slower. "make test" also runs it whole, without.
const stride = 11
