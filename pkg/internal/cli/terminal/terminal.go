// Package terminal formats text for people.
package terminal

import (
	"strconv"
	"strings"
	"unicode"
)

// Palette colours text if it is true.
type Palette bool

func (p Palette) paint(code, text string) string {
	if !p {
		return text
	}
	return "\x1b[" + code + "m" + text + "\x1b[0m"
}

// Bold is for headings.
func (p Palette) Bold(text string) string { return p.paint("1", text) }

// Red is for errors and losses.
func (p Palette) Red(text string) string { return p.paint("31", text) }

// Green is for what is well, or new.
func (p Palette) Green(text string) string { return p.paint("32", text) }

// Yellow is for warnings and changes.
func (p Palette) Yellow(text string) string { return p.paint("33", text) }

// Plain escapes the control characters in text from a manifest or the cloud, so that it stays on its line.
func Plain(text string) string {
	var out strings.Builder
	for _, c := range text {
		if unicode.IsControl(c) {
			out.WriteString(strings.Trim(strconv.QuoteRune(c), "'"))
		} else {
			out.WriteRune(c)
		}
	}
	return out.String()
}

// Count is a number with a noun that has a regular plural.
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}
