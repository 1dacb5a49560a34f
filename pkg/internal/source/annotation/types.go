package annotation

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// The limits on input, far above real use.
const (
	MaxValueBytes = 128 << 10
	MaxListItems  = 2000
)

// MaxSecrets is the most TLS Secrets of one Service.
const MaxSecrets = 25

func onOff() setting.Type {
	return setting.Type{Allowed: "on or off", Read: func(text string) (string, error) {
		switch strings.ToLower(text) {
		case "on", "true", "yes", "enabled":
			return setting.On, nil
		case "off", "false", "no", "disabled":
			return setting.Off, nil
		}
		return "", setting.ErrNotAllowed
	}}
}

// IsOff reports whether a value clearly turns something off. One that cannot be read does not.
func IsOff(raw string) bool {
	switched, _ := onOff().Parse(raw)
	return switched == setting.Off
}

// boolean is a switch that the API takes as true or false.
func boolean() setting.Type {
	t := onOff()
	t.Boolean = true
	return t
}

func oneOf(values ...string) setting.Type {
	allowed := values[0]
	if last := len(values) - 1; last > 0 {
		allowed = strings.Join(values[:last], ", ") + " or " + values[last]
	}
	return setting.Type{Allowed: allowed, Read: func(text string) (string, error) {
		i := slices.IndexFunc(values, func(v string) bool { return strings.EqualFold(v, text) })
		if i < 0 {
			return "", setting.ErrNotAllowed
		}
		return values[i], nil
	}}
}

// number takes 0 for "not set" where the range starts above 0.
func number(low, high int, unit string) setting.Type {
	allowed := strings.TrimSpace(fmt.Sprintf("a whole number from %d to %d %s", low, high, unit))
	return setting.Type{Allowed: allowed, Read: func(text string) (string, error) {
		n, err := strconv.Atoi(text)
		switch {
		case err == nil && n == 0 && low > 0:
			return "", nil
		case err != nil || n < low || n > high:
			return "", setting.ErrNotAllowed
		}
		return strconv.Itoa(n), nil
	}}
}

func seconds(low, high int) setting.Type { return number(low, high, "(seconds, without a unit)") }

func matching(allowed, pattern string) setting.Type {
	// Counted repetitions take milliseconds to compile, and most rows are never used.
	re := sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile("^(?:" + pattern + ")$") })
	return setting.Type{Allowed: allowed, Read: func(text string) (string, error) {
		if !re().MatchString(text) {
			return "", setting.ErrNotAllowed
		}
		return text, nil
	}}
}

// instanceName counts apart from its pattern: a counted repetition of all letters compiles to megabytes.
func instanceName(shortest, longest int) setting.Type {
	const format = "%d to %d characters that start with a letter and go on with letters, digits, '.', '_' or '-'"
	t := matching(fmt.Sprintf(format, shortest, longest), `\pL[\pL0-9._-]*`)
	return setting.Type{Allowed: t.Allowed, Read: func(text string) (string, error) {
		if length := utf8.RuneCountInString(text); length < shortest || length > longest {
			return "", setting.ErrNotAllowed
		}
		return t.Read(text)
	}}
}

func lowerCase(t setting.Type) setting.Type {
	parse := t.Read
	t.Read = func(text string) (string, error) { return parse(strings.ToLower(text)) }
	return t
}

// id is the id of a cloud resource. The cloud issues them in lower case.
func id(prefix string) setting.Type {
	return lowerCase(matching("an id that starts with "+prefix+"-", prefix+`-[a-z0-9_-]{1,64}`))
}

// reclaimed takes one instance of each kind, as a Service has two while it moves.
func reclaimed() setting.Type {
	const allowed = "an id that starts with lb- or nlb-, with @ and its stamp if the instance was reclaimed before"
	item := lowerCase(matching(allowed, `n?lb-[a-z0-9_-]{1,64}(@[0-9a-f]{8})?`))
	t := reduced(setOf(item), func(items []string) (string, error) {
		for i := 1; i < len(items); i++ {
			if items[i][0] == items[i-1][0] {
				return "", fmt.Errorf("%s and %s are of one kind; keep one", items[i-1], items[i])
			}
		}
		return setting.Set(items), nil
	})
	t.Allowed = allowed + "; or one of each, with a comma"
	return t
}

func certificateID() setting.Type {
	return matching("a certificate id", `[A-Za-z0-9][A-Za-z0-9_.-]{0,127}`)
}

func zoneID() setting.Type {
	return lowerCase(matching("a zone id such as cn-hangzhou-h", `[a-z][a-z0-9-]{1,63}`))
}

func domainName() setting.Type {
	return lowerCase(matching("a DNS name", `(\*\.)?[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?`))
}

// secretNames keeps the order, as the first is the default. A name that is repeated counts once.
func secretNames() setting.Type {
	name := lowerCase(matching("the name of a Secret in the Service's namespace", `[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?`))
	t := reduced(atMost(MaxSecrets, listOf(name)), func(items []string) (string, error) {
		var names []string
		for _, item := range items {
			if !slices.Contains(names, item) {
				names = append(names, item)
			}
		}
		return strings.Join(names, ","), nil
	})
	t.Allowed = fmt.Sprintf("a comma list of up to %d names of Secrets in the Service's namespace", MaxSecrets)
	return t
}

func ipv4() setting.Type {
	return setting.Type{Allowed: "an IPv4 address", Read: func(text string) (string, error) {
		if addr, err := netip.ParseAddr(text); err == nil && addr.Is4() {
			return addr.String(), nil
		}
		return "", setting.ErrNotAllowed
	}}
}

func port() setting.Type {
	t := number(1, 65535, "")
	parse := t.Read
	t.Read = func(text string) (string, error) {
		if value, err := parse(text); err == nil && value != "" {
			return value, nil
		}
		return "", setting.ErrNotAllowed
	}
	return t
}

// either takes a value of the first type, else of the second.
func either(a, b setting.Type) setting.Type {
	return setting.Type{Allowed: a.Allowed + ", or " + b.Allowed, Read: func(text string) (string, error) {
		if value, err := a.Read(text); err == nil {
			return value, nil
		}
		return b.Read(text)
	}}
}
