package annotation

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"
)

// The limits on input, far above real use.
const (
	MaxValueBytes = 128 << 10
	MaxListItems  = 2000
)

// Type reads the text of an annotation.
type Type struct {
	// Allowed describes the valid values.
	Allowed string
	// parse gets trimmed text that is not empty. It returns "" for a value that means "not set".
	parse func(string) (string, error)
	// satisfied replaces equality where the cloud adds detail to what was asked.
	satisfied func(wanted, found string) bool
	// boolean and indexed are wire forms: true or false, and Name.1, Name.2.
	boolean, indexed bool
}

// errNotAllowed is completed by Parse with what is allowed.
var errNotAllowed = errors.New("not allowed")

// Parse returns the canonical form of a value as people type it.
func (t Type) Parse(text string) (string, error) {
	text = strings.TrimFunc(text, func(r rune) bool { return isPadding(r) || r == ',' })
	if text == "" {
		return "", nil
	}
	value, err := t.parse(text)
	if errors.Is(err, errNotAllowed) {
		return "", fmt.Errorf("%s is not valid; use %s", quote(text), t.Allowed)
	}
	return value, err
}

// Satisfied reports whether the cloud's value is what was asked for.
func (t Type) Satisfied(wanted, found string) bool {
	if t.satisfied != nil {
		return t.satisfied(wanted, found)
	}
	return wanted == found
}

// isPadding includes the invisible characters that come along when text is pasted.
func isPadding(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' || r == '\u200b' }

func quote(text string) string {
	if runes := []rune(text); len(runes) > 60 {
		text = string(runes[:57]) + "..."
	}
	return strconv.Quote(text)
}

func onOff() Type {
	return Type{Allowed: "on or off", parse: func(text string) (string, error) {
		switch strings.ToLower(text) {
		case "on", "true", "yes", "enabled":
			return On, nil
		case "off", "false", "no", "disabled":
			return Off, nil
		}
		return "", errNotAllowed
	}}
}

// boolean is a switch that the API takes as true or false.
func boolean() Type {
	t := onOff()
	t.boolean = true
	return t
}

func oneOf(values ...string) Type {
	allowed := values[0]
	if last := len(values) - 1; last > 0 {
		allowed = strings.Join(values[:last], ", ") + " or " + values[last]
	}
	return Type{Allowed: allowed, parse: func(text string) (string, error) {
		i := slices.IndexFunc(values, func(v string) bool { return strings.EqualFold(v, text) })
		if i < 0 {
			return "", errNotAllowed
		}
		return values[i], nil
	}}
}

// number takes 0 for "not set" where the range does not hold it.
func number(low, high int, unit string) Type {
	allowed := strings.TrimSpace(fmt.Sprintf("a whole number from %d to %d %s", low, high, unit))
	return Type{Allowed: allowed, parse: func(text string) (string, error) {
		n, err := strconv.Atoi(text)
		switch {
		case err == nil && n == 0 && low > 0:
			return "", nil
		case err != nil || n < low || n > high:
			return "", errNotAllowed
		}
		return strconv.Itoa(n), nil
	}}
}

func seconds(low, high int) Type { return number(low, high, "(seconds, without a unit)") }

func matching(allowed, pattern string) Type {
	// Counted repetitions take milliseconds to compile, and most rows are never used.
	re := sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile("^(?:" + pattern + ")$") })
	return Type{Allowed: allowed, parse: func(text string) (string, error) {
		if !re().MatchString(text) {
			return "", errNotAllowed
		}
		return text, nil
	}}
}

// instanceName counts apart from its pattern: a counted repetition of all letters compiles to megabytes.
func instanceName(shortest, longest int) Type {
	t := matching(fmt.Sprintf("%d to %d characters that start with a letter and go on with letters, digits, '.', '_' or '-'", shortest, longest), `\pL[\pL0-9._-]*`)
	return Type{Allowed: t.Allowed, parse: func(text string) (string, error) {
		if length := utf8.RuneCountInString(text); length < shortest || length > longest {
			return "", errNotAllowed
		}
		return t.parse(text)
	}}
}

func lowerCase(t Type) Type {
	parse := t.parse
	t.parse = func(text string) (string, error) { return parse(strings.ToLower(text)) }
	return t
}

// id is the id of a cloud resource. The cloud issues them in lower case.
func id(prefix string) Type {
	return lowerCase(matching("an id that starts with "+prefix+"-", prefix+`-[a-z0-9_-]{1,64}`))
}

func certificateID() Type { return matching("a certificate id", `[A-Za-z0-9][A-Za-z0-9_.-]{0,127}`) }

func zoneID() Type {
	return lowerCase(matching("a zone id such as cn-hangzhou-h", `[a-z][a-z0-9-]{1,63}`))
}

func domainName() Type {
	return lowerCase(matching("a DNS name", `(\*\.)?[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?`))
}

func ipv4() Type {
	return Type{Allowed: "an IPv4 address", parse: func(text string) (string, error) {
		if addr, err := netip.ParseAddr(text); err == nil && addr.Is4() {
			return addr.String(), nil
		}
		return "", errNotAllowed
	}}
}

func port() Type {
	t := number(1, 65535, "")
	parse := t.parse
	t.parse = func(text string) (string, error) {
		if value, err := parse(text); err == nil && value != "" {
			return value, nil
		}
		return "", errNotAllowed
	}
	return t
}

// either takes a value of the first type, else of the second.
func either(a, b Type) Type {
	return Type{Allowed: a.Allowed + ", or " + b.Allowed, parse: func(text string) (string, error) {
		if value, err := a.parse(text); err == nil {
			return value, nil
		}
		return b.parse(text)
	}}
}
