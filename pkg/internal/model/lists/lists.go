// Package lists has what the standard library lacks for slices that may be shared, and so must not be changed.
package lists

import (
	"fmt"
	"slices"
	"strings"
)

// Without returns a new slice of the items that drop does not match.
func Without[T any](items []T, drop func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), drop)
}

// Only returns a new slice of the items that keep matches.
func Only[T any](items []T, keep func(T) bool) []T {
	return Without(items, func(item T) bool { return !keep(item) })
}

// Missing returns the items of a that b lacks.
func Missing[T comparable](a, b []T) []T {
	return Without(a, func(item T) bool { return slices.Contains(b, item) })
}

// Union merges lists into one that is sorted and has each item once.
func Union[T ~string](lists ...[]T) []T {
	all := slices.Concat(lists...)
	slices.Sort(all)
	return slices.Compact(all)
}

// Some lists the first few of many names.
func Some(names []string) string {
	const shown = 5
	names = Union(names)
	if len(names) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
	}
	return strings.Join(names, ", ")
}
