//go:build !race

package reliability

const raceStride = 1
