// Package suggest finds what a misspelled name was probably meant to be.
package suggest

import "strings"

// maxEdits bounds the distance for long names, which often share a long prefix.
const maxEdits = 3

// Nearest returns the candidate closest to word, ignoring letter case, and
// false if none is close enough to be a likely misspelling. Ties go to the
// candidate that sorts first, so the order of candidates does not matter.
func Nearest(word string, candidates []string) (string, bool) {
	typed := []rune(strings.ToLower(word))
	best, bestEdits, found := "", min(maxEdits, max(1, len(typed)/3)), false
	for _, candidate := range candidates {
		meant := []rune(strings.ToLower(candidate))
		if max(len(meant)-len(typed), len(typed)-len(meant)) > bestEdits {
			continue
		}
		n := edits(typed, meant)
		if n < bestEdits || n == bestEdits && (!found || candidate < best) {
			best, bestEdits, found = candidate, n, true
		}
	}
	return best, found
}

// edits counts insertions, deletions, substitutions and swaps of neighbours.
func edits(a, b []rune) int {
	older, old, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range a {
		older, old, row = old, row, older
		row[0] = i + 1
		for j := range b {
			substitution := old[j]
			if a[i] != b[j] {
				substitution++
			}
			row[j+1] = min(substitution, old[j+1]+1, row[j]+1)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
	}
	return row[len(b)]
}
