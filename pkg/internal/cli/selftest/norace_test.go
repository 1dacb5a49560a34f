//go:build !race

package selftest_test

const raceStride = 1
