package setting

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

// Type reads the values of a setting.
type Type struct {
	// Allowed describes the valid values.
	Allowed string
	// Read gets trimmed text that is not empty. It returns "" for a value that means "not set".
	Read func(string) (string, error)
	// Matches replaces equality where the cloud adds detail to what was asked.
	Matches func(wanted, found string) bool
	// Boolean and Indexed are wire forms: true or false, and Name.1, Name.2.
	Boolean, Indexed bool
}

// ErrNotAllowed is completed by Parse with what is allowed.
var ErrNotAllowed = errors.New("not allowed")

// Parse returns the canonical form of a value as people type it.
func (t Type) Parse(text string) (string, error) {
	text = strings.TrimFunc(text, func(r rune) bool { return IsPadding(r) || r == ',' })
	if text == "" {
		return "", nil
	}
	value, err := t.Read(text)
	if errors.Is(err, ErrNotAllowed) {
		return "", fmt.Errorf("%s is not valid; use %s", Quote(text), t.Allowed)
	}
	return value, err
}

// Satisfied reports whether the cloud's value is what was asked for.
func (t Type) Satisfied(wanted, found string) bool {
	if t.Matches != nil {
		return t.Matches(wanted, found)
	}
	return wanted == found
}

// IsPadding includes the invisible characters that come along when text is pasted.
func IsPadding(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' || r == '\u200b' }

// Quote shortens and quotes a text for a message.
func Quote(text string) string {
	if runes := []rune(text); len(runes) > 60 {
		text = string(runes[:57]) + "..."
	}
	return strconv.Quote(text)
}

// Show words a canonical value for a message.
func Show(value string) string {
	if value == "" {
		return "not set"
	}
	return Quote(value)
}

// PortNumber reads a port that is known to be valid, and gives 0 for anything else.
func PortNumber(text string) int32 {
	n, err := strconv.ParseUint(text, 10, 16)
	if err != nil {
		return 0
	}
	return int32(n)
}
