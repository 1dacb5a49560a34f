package annotation

import (
	"strconv"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// The functions here describe how the official controller reads a value, where that can differ
// from our reading. An adopted Service keeps that reading until the value is edited.

// exactly reads one spelling as value, and all other text as otherwise.
func exactly(spelling, value, otherwise string) func(string) string {
	return func(raw string) string {
		if raw == spelling {
			return value
		}
		return otherwise
	}
}

// anyCase ignores letter case, but not spaces.
func anyCase(otherwise string, values ...string) func(string) string {
	return func(raw string) string {
		for _, value := range values {
			if strings.EqualFold(raw, value) {
				return value
			}
		}
		return otherwise
	}
}

func onlyOn() func(string) string { return anyCase(setting.Off, setting.On) }

// zeroIsUnset cannot set the value 0.
func zeroIsUnset(raw string) string {
	n, err := strconv.Atoi(strings.TrimSpace(raw))
	if err != nil || n == 0 {
		return ""
	}
	return strconv.Itoa(n)
}

// tagsCutShort loses whatever follows a second equals sign.
func tagsCutShort(raw string) string {
	items := strings.Split(raw, ",")
	for i, item := range items {
		if fields := strings.SplitN(item, "=", 3); len(fields) == 3 {
			items[i] = fields[0] + "=" + fields[1]
		}
	}
	value, err := tags().Parse(strings.Join(items, ","))
	if err != nil {
		return ""
	}
	return value
}
