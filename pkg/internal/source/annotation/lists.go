package annotation

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// The tags that say whose a cloud resource is. A Service cannot set them.
const (
	OwnerTag   = "kubernetes.do.not.delete"
	ClusterTag = "ack.aliyun.com"
	ReuseTag   = "kubernetes.reused.by.user"
	// PreserveTag tells an instance that is to outlive its Service from an orphan. It comes and goes like a user's tag, so it is not reserved.
	PreserveTag = OwnPrefix + "preserve"
)

// IsReservedTag reports whether a tag belongs to the controller or the cloud.
func IsReservedTag(key string) bool {
	return key == OwnerTag || key == ClusterTag || key == ReuseTag || strings.HasPrefix(key, "acs:")
}

// listOf reads items between commas or line ends, and keeps their order.
func listOf(item Type) Type {
	return Type{Allowed: "a comma list of " + item.Allowed, parse: func(text string) (string, error) {
		parts := strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == '，' || r == '\n' })
		if len(parts) > MaxListItems {
			return "", tooManyItems(len(parts), MaxListItems)
		}
		var items []string
		for _, part := range parts {
			value, err := item.Parse(part)
			if err != nil {
				return "", err
			}
			if value != "" {
				items = append(items, value)
			}
		}
		return strings.Join(items, ","), nil
	}}
}

// reduced passes the items of a list through finish.
func reduced(list Type, finish func(items []string) (string, error)) Type {
	parse := list.parse
	list.parse = func(text string) (string, error) {
		value, err := parse(text)
		if err != nil {
			return "", err
		}
		return finish(Items(value))
	}
	return list
}

// atMost is a list with a limit of the API's.
func atMost(limit int, list Type) Type {
	list.Allowed = strings.Replace(list.Allowed, "list of ", fmt.Sprintf("list of up to %d of ", limit), 1)
	return reduced(list, func(items []string) (string, error) {
		if len(items) > limit {
			return "", tooManyItems(len(items), limit)
		}
		return strings.Join(items, ","), nil
	})
}

func tooManyItems(count, limit int) error {
	return fmt.Errorf("the list has %d items; the limit is %d", count, limit)
}

func setOf(item Type) Type {
	return reduced(listOf(item), func(items []string) (string, error) { return Set(items), nil })
}

// indexed is a value that the API takes as Name.1, Name.2.
func indexed(t Type) Type {
	t.indexed = true
	return t
}

// keyedBy is a set in which the text before sep may appear with one value only.
func keyedBy(sep string, item Type) Type {
	return reduced(listOf(item), func(items []string) (string, error) {
		seen := map[string]string{}
		for _, item := range items {
			key, _, _ := strings.Cut(item, sep)
			if other, ok := seen[key]; ok && other != item {
				return "", fmt.Errorf("%s and %s contradict each other; keep one", quote(other), quote(item))
			}
			seen[key] = item
		}
		return Set(items), nil
	})
}

// tuple reads fields between colons. The first `required` may not be empty.
func tuple(allowed string, required int, fields ...Type) Type {
	return Type{Allowed: allowed, parse: func(text string) (string, error) {
		parts := strings.Split(strings.ReplaceAll(text, "：", ":"), ":")
		if len(parts) < required || len(parts) > len(fields) {
			return "", errNotAllowed
		}
		for i, part := range parts {
			value, err := fields[i].Parse(part)
			if err != nil {
				return "", fmt.Errorf("in %s, %w", quote(text), err)
			}
			if value == "" && i < required {
				return "", errNotAllowed
			}
			parts[i] = value
		}
		return strings.TrimRight(strings.Join(parts, ":"), ":"), nil
	}}
}

func perPort(allowed string, value Type) Type { return listOf(tuple(allowed, 2, value, port())) }

// PortValue is an item of a list such as protocol-port.
type PortValue struct {
	Value string
	Port  int32
}

// PerPort returns the items of a list of value:port.
func (s Settings) PerPort(key Key) []PortValue {
	var items []PortValue
	for _, item := range s.List(key) {
		value, number, _ := strings.Cut(item, ":")
		items = append(items, PortValue{Value: value, Port: PortNumber(number)})
	}
	return items
}

// PortNumber reads a port that is known to be valid, and gives 0 for anything else.
func PortNumber(text string) int32 {
	n, err := strconv.ParseUint(text, 10, 16)
	if err != nil {
		return 0
	}
	return int32(n)
}

func portRange() Type {
	return Type{Allowed: "start-end, with 1 <= start < end <= 65535", parse: func(text string) (string, error) {
		first, last, _ := strings.Cut(text, "-")
		start, end := PortNumber(strings.TrimSpace(first)), PortNumber(strings.TrimSpace(last))
		if start == 0 || start >= end {
			return "", errNotAllowed
		}
		return fmt.Sprintf("%d-%d", start, end), nil
	}}
}

// Zone is an item of zone-maps.
type Zone struct{ ID, VSwitch, PrivateIP, ElasticIP string }

func (z Zone) String() string {
	return strings.TrimRight(strings.Join([]string{z.ID, z.VSwitch, z.PrivateIP, z.ElasticIP}, ":"), ":")
}

// Zones reads the canonical form of zone-maps.
func Zones(value string) []Zone {
	var zones []Zone
	for _, item := range Items(value) {
		f := append(strings.Split(item, ":"), "", "", "")
		zones = append(zones, Zone{ID: f[0], VSwitch: f[1], PrivateIP: f[2], ElasticIP: f[3]})
	}
	return zones
}

// ZonesValue is the canonical form of zones.
func ZonesValue(zones []Zone) string {
	items := make([]string, len(zones))
	for i, zone := range zones {
		items[i] = zone.String()
	}
	return Set(items)
}

func zoneMaps() Type {
	t := atMost(10, keyedBy(":", tuple("zone:vSwitch[:privateIPv4[:eipId]]", 2, zoneID(), id("vsw"), ipv4(), id("eip"))))
	t.satisfied = func(wanted, found string) bool {
		return slices.EqualFunc(Zones(wanted), Zones(found), func(w, f Zone) bool {
			return w.ID == f.ID && w.VSwitch == f.VSwitch &&
				(w.PrivateIP == "" || w.PrivateIP == f.PrivateIP) && (w.ElasticIP == "" || w.ElasticIP == f.ElasticIP)
		})
	}
	return t
}

// Pairs returns the items of a list of key=value.
func (s Settings) Pairs(key Key) map[string]string { return pairs(s.List(key)) }

func pairs(items []string) map[string]string {
	found := map[string]string{}
	for _, item := range items {
		key, value, _ := strings.Cut(item, "=")
		found[key] = value
	}
	return found
}

// tags lets the last of two equal keys win, and skips an item without a key.
func tags() Type {
	link := regexp.MustCompile(`https?://`)
	tag := Type{Allowed: "key=value", parse: func(text string) (string, error) {
		key, value, _ := strings.Cut(text, "=")
		key, value = strings.TrimFunc(key, isPadding), strings.TrimFunc(value, isPadding)
		switch {
		case key == "":
			return "", nil
		case IsReservedTag(key) || strings.HasPrefix(key, "aliyun"):
			return "", fmt.Errorf("the tag %s is reserved; choose another key", quote(key))
		case len([]rune(key)) > 64 || len([]rune(value)) > 128 || link.MatchString(text):
			return "", fmt.Errorf("the tag %s is not valid; use a key of up to 64 characters and a value of up to 128, without http:// or https://", quote(key))
		}
		return key + "=" + value, nil
	}}
	return reduced(listOf(tag), func(items []string) (string, error) {
		last := pairs(items)
		items = items[:0]
		for _, key := range slices.Sorted(maps.Keys(last)) {
			items = append(items, key+"="+last[key])
		}
		return strings.Join(items, ","), nil
	})
}

func labelSelector() Type {
	return keyedBy("=", Type{Allowed: "label=value", parse: func(text string) (string, error) {
		key, value, ok := strings.Cut(text, "=")
		key, value = strings.TrimSpace(key), strings.TrimSpace(value)
		if !ok || len(validation.IsQualifiedName(key))+len(validation.IsValidLabelValue(value)) > 0 {
			return "", errNotAllowed
		}
		return key + "=" + value, nil
	}})
}
