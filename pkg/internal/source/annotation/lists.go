package annotation

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// listOf reads items between commas or line ends, and keeps their order.
func listOf(item setting.Type) setting.Type {
	return setting.Type{Allowed: "a comma list of " + item.Allowed, Read: func(text string) (string, error) {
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

// reduced is a list whose items, once read, are turned into the value by finish.
func reduced(list setting.Type, finish func(items []string) (string, error)) setting.Type {
	parse := list.Read
	list.Read = func(text string) (string, error) {
		value, err := parse(text)
		if err != nil {
			return "", err
		}
		return finish(setting.Items(value))
	}
	return list
}

// atMost is a list with a limit of the API's.
func atMost(limit int, list setting.Type) setting.Type {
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

func setOf(item setting.Type) setting.Type {
	return reduced(listOf(item), func(items []string) (string, error) { return setting.Set(items), nil })
}

// indexed is a value that the API takes as Name.1, Name.2.
func indexed(t setting.Type) setting.Type {
	t.Indexed = true
	return t
}

// keyedBy is a set in which the text before sep may appear with one value only.
func keyedBy(sep string, item setting.Type) setting.Type {
	return reduced(listOf(item), func(items []string) (string, error) {
		seen := map[string]string{}
		for _, item := range items {
			key, _, _ := strings.Cut(item, sep)
			if other, ok := seen[key]; ok && other != item {
				return "", fmt.Errorf("%s and %s contradict each other; keep one", setting.Quote(other), setting.Quote(item))
			}
			seen[key] = item
		}
		return setting.Set(items), nil
	})
}

// tuple reads fields between colons. The first `required` may not be empty.
func tuple(allowed string, required int, fields ...setting.Type) setting.Type {
	return setting.Type{Allowed: allowed, Read: func(text string) (string, error) {
		parts := strings.Split(strings.ReplaceAll(text, "：", ":"), ":")
		if len(parts) < required || len(parts) > len(fields) {
			return "", setting.ErrNotAllowed
		}
		for i, part := range parts {
			value, err := fields[i].Parse(part)
			if err != nil {
				return "", fmt.Errorf("in %s, %w", setting.Quote(text), err)
			}
			if value == "" && i < required {
				return "", setting.ErrNotAllowed
			}
			parts[i] = value
		}
		return strings.TrimRight(strings.Join(parts, ":"), ":"), nil
	}}
}

func perPort(allowed string, value setting.Type) setting.Type {
	return listOf(tuple(allowed, 2, value, port()))
}

// PortValue is an item of a list such as protocol-port.
type PortValue struct {
	Value string
	Port  int32
}

// PerPort returns the items of a list of value:port.
func PerPort(s setting.Settings, key setting.Key) []PortValue {
	var items []PortValue
	for _, item := range s.List(key) {
		value, number, _ := strings.Cut(item, ":")
		items = append(items, PortValue{Value: value, Port: setting.PortNumber(number)})
	}
	return items
}

func portRange() setting.Type {
	return setting.Type{Allowed: "start-end, with 1 <= start < end <= 65535", Read: func(text string) (string, error) {
		first, last, _ := strings.Cut(text, "-")
		start, end := setting.PortNumber(strings.TrimSpace(first)), setting.PortNumber(strings.TrimSpace(last))
		if start == 0 || start >= end {
			return "", setting.ErrNotAllowed
		}
		return fmt.Sprintf("%d-%d", start, end), nil
	}}
}

func zoneMaps() setting.Type {
	t := atMost(10, keyedBy(":", tuple("zone:vSwitch[:privateIPv4[:eipId]]", 2, zoneID(), id("vsw"), ipv4(), id("eip"))))
	t.Matches = func(wanted, found string) bool {
		return slices.EqualFunc(setting.Zones(wanted), setting.Zones(found), func(w, f setting.Zone) bool {
			return w.ID == f.ID && w.VSwitch == f.VSwitch &&
				(w.PrivateIP == "" || w.PrivateIP == f.PrivateIP) && (w.ElasticIP == "" || w.ElasticIP == f.ElasticIP)
		})
	}
	return t
}

// tags lets the last of two equal keys win, and skips an item without a key.
func tags() setting.Type {
	link := regexp.MustCompile(`https?://`)
	tag := setting.Type{Allowed: "key=value", Read: func(text string) (string, error) {
		key, value, _ := strings.Cut(text, "=")
		key, value = strings.TrimFunc(key, setting.IsPadding), strings.TrimFunc(value, setting.IsPadding)
		switch {
		case key == "":
			return "", nil
		case model.IsReservedTag(key) || strings.HasPrefix(key, "aliyun"):
			return "", fmt.Errorf("the tag %s is reserved; choose another key", setting.Quote(key))
		case len([]rune(key)) > 64 || len([]rune(value)) > 128 || link.MatchString(text):
			return "", fmt.Errorf("the tag %s is not valid; "+
				"use a key of up to 64 characters and a value of up to 128, without http:// or https://", setting.Quote(key))
		}
		return key + "=" + value, nil
	}}
	return reduced(listOf(tag), func(items []string) (string, error) {
		last := setting.Settings{Tags: strings.Join(items, ",")}.Pairs(Tags)
		items = items[:0]
		for _, key := range slices.Sorted(maps.Keys(last)) {
			items = append(items, key+"="+last[key])
		}
		return strings.Join(items, ","), nil
	})
}

func labelSelector() setting.Type {
	return keyedBy("=", setting.Type{Allowed: "label=value", Read: func(text string) (string, error) {
		key, value, ok := strings.Cut(text, "=")
		key, value = strings.TrimSpace(key), strings.TrimSpace(value)
		wellFormed := len(validation.IsQualifiedName(key)) == 0 && len(validation.IsValidLabelValue(value)) == 0
		if !ok || !wellFormed {
			return "", setting.ErrNotAllowed
		}
		return key + "=" + value, nil
	}})
}
