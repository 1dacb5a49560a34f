//go:build race

package selftest_test

// stride thins out the sweeps, which the race detector makes many times slower. "make test" also runs them whole, without.
const stride = 17
