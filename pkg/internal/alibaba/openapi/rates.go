package openapi

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Rate is a number of calls per window. A whole window's calls may go in one burst.
type Rate struct {
	Calls  int
	Window time.Duration
}

// PerSecond is a rate whose window is a second.
func PerSecond(calls int) Rate { return Rate{calls, time.Second} }

// PerMinute is a rate whose window is a minute.
func PerMinute(calls int) Rate { return Rate{calls, time.Minute} }

// ParseRate reads "90/m", "20/s" or "30/10s".
func ParseRate(text string) (Rate, error) {
	count, unit, _ := strings.Cut(strings.ReplaceAll(text, " ", ""), "/")
	switch unit {
	case "s", "sec", "second":
		unit = "1s"
	case "m", "min", "minute":
		unit = "1m"
	}
	calls, countErr := strconv.Atoi(count)
	window, unitErr := time.ParseDuration(unit)
	if countErr != nil || unitErr != nil || calls < 1 || window < time.Second || window > time.Hour {
		return Rate{}, fmt.Errorf("%q is not a rate such as 90/m, 20/s or 30/10s", text)
	}
	return Rate{calls, window}, nil
}

func (r Rate) callsPerSecond() float64 { return float64(r.Calls) / r.Window.Seconds() }

// FixedRates are limits set by the operator. A key is an action, or a product
// followed by ":read", ":write" or ":*"; the most specific one applies.
type FixedRates map[string]Rate

func (f FixedRates) of(a Action) (Rate, bool) {
	class := ":write"
	if a.IsRead() {
		class = ":read"
	}
	for _, key := range []string{string(a), a.Product() + class, a.Product() + ":*"} {
		for given, rate := range f {
			if strings.EqualFold(given, key) {
				return rate, true
			}
		}
	}
	return Rate{}, false
}
