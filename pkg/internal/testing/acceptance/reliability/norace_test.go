//go:build !race

package reliability

const stride = 1
