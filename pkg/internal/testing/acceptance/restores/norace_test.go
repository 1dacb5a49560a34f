//go:build !race

package restores

const raceSample = 1
