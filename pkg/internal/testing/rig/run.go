package rig

import (
	"hash/crc32"
	"testing"
)

// Run runs a test in a Bubble, for Services of one kind and in parallel with other tests.
func Run(t *testing.T, kind Kind, options Options, test func(*Rig)) {
	t.Helper()
	t.Parallel()
	Bubble(t, options, func(_ *testing.T, r *Rig) {
		r.Kind = kind
		test(r)
	})
}

// RunBoth is Run in a subtest for each kind.
func RunBoth(t *testing.T, options Options, test func(*Rig)) {
	t.Helper()
	t.Parallel()
	for _, kind := range Kinds() {
		t.Run(string(kind), func(t *testing.T) { Run(t, kind, options, test) })
	}
}

// Case is Run for one row of a table, in a subtest that is named after the kind and the row.
func Case(t *testing.T, name string, kind Kind, options Options, test func(*Rig)) {
	t.Helper()
	t.Run(string(kind)+" "+name, func(t *testing.T) { Run(t, kind, options, test) })
}

// CaseBoth is Case for each kind.
func CaseBoth(t *testing.T, name string, options Options, test func(*Rig)) {
	t.Helper()
	for _, kind := range Kinds() {
		Case(t, name, kind, options, test)
	}
}

// Each runs a subtest for each row of a table, or for about half of them under "go test -short".
func Each[T any](t *testing.T, rows map[string]T, test func(*testing.T, T)) {
	t.Helper()
	t.Parallel()
	for name, row := range rows {
		t.Run(name, func(t *testing.T) {
			SampleIfShort(t, 2)
			test(t, row)
		})
	}
}

// SampleIfShort skips all but about one in so many tests under "go test -short". The test's name decides.
func SampleIfShort(t *testing.T, oneIn uint32) {
	t.Helper()
	if testing.Short() && crc32.ChecksumIEEE([]byte(t.Name()))%oneIn != 0 {
		t.Skip("not in the sample of a short run")
	}
}

// SkipIfShort skips a slow test that has no cases to sample from.
func SkipIfShort(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("too slow for a short run")
	}
}
