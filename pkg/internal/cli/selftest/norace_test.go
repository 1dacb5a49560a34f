//go:build !race

package selftest_test

const stride = 1
