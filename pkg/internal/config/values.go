package config

import (
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/cas"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/products"
)

// text takes a scalar as it was written, so that an unquoted ID keeps its digits.
func text(node *yaml.Node) (string, error) {
	if node.Kind != yaml.ScalarNode {
		return "", errors.New("expected a single value, not a list or an object")
	}
	return strings.TrimSpace(node.Value), nil
}

func word(node *yaml.Node) (string, error) {
	value, err := text(node)
	if err == nil && !isWord(value) {
		// Not quoted, since a wrong indent can run a secret on the next line into it.
		return "", errors.New("must be ASCII, without spaces")
	}
	return value, err
}

func isWord(value string) bool {
	return !strings.ContainsFunc(value, func(r rune) bool { return r <= ' ' || r >= unicode.MaxASCII })
}

var regionID = regexp.MustCompile(`^[a-z0-9]+(-[a-z0-9]+)*$`)

func region(node *yaml.Node) (string, error) {
	value, err := word(node)
	value = strings.ToLower(value)
	if err == nil && !regionID.MatchString(value) {
		return "", fmt.Errorf("%q is not a region ID such as cn-hangzhou", value)
	}
	return value, err
}

func certificateStore(node *yaml.Node) (string, error) {
	value, err := word(node)
	if err == nil && value != cas.HangzhouStore && value != cas.SingaporeStore {
		return "", fmt.Errorf("%q is neither %s nor %s", value, cas.HangzhouStore, cas.SingaporeStore)
	}
	return value, err
}

func kind(node *yaml.Node) (string, error) {
	value, err := word(node)
	value = strings.ToLower(value)
	if err == nil && value != KindCLB && value != KindNLB {
		return "", fmt.Errorf("%q is neither clb nor nlb", value)
	}
	return value, err
}

func boolean(node *yaml.Node) (bool, error) {
	value, err := word(node)
	if err != nil {
		return false, err
	}
	return parseBool(value)
}

func parseBool(value string) (bool, error) {
	switch strings.ToLower(value) {
	case "true", "t", "yes", "y", "on", "1":
		return true, nil
	case "false", "f", "no", "n", "off", "0":
		return false, nil
	}
	return false, fmt.Errorf("%q is neither true nor false", value)
}

func count(node *yaml.Node) (int, error) {
	const most = 1000
	value, err := word(node)
	if err != nil {
		return 0, err
	}
	n, err := strconv.Atoi(strings.TrimSuffix(value, ".0"))
	if err != nil || n < 0 || n > most {
		return 0, fmt.Errorf("%q is not a whole number from 0 to %d", value, most)
	}
	return n, nil
}

func secret(node *yaml.Node) (string, error) {
	value, err := text(node)
	if err != nil {
		return "", err
	}
	decoded, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(strings.Join(strings.Fields(value), ""), "="))
	// A key written in plain text often decodes too, but to binary.
	plain := strings.TrimSpace(string(decoded))
	if err != nil || plain == "" || !isWord(plain) {
		return "", errors.New("must be the base64 of the real value")
	}
	return plain, nil
}

// items takes a list, or a text with commas. The result is never nil.
func items(node *yaml.Node) ([]string, error) {
	nodes := []*yaml.Node{node}
	all := []string{}
	if node.Kind == yaml.SequenceNode {
		nodes = node.Content
	}
	for _, n := range nodes {
		value, err := text(resolve(n))
		if err != nil {
			return nil, errors.New("expected a list, or a text with commas")
		}
		for item := range strings.SplitSeq(value, ",") {
			item = strings.TrimSpace(item)
			if item != "" && !isNull(n) {
				all = append(all, item)
			}
		}
	}
	return all, nil
}

func words(node *yaml.Node) ([]string, error) {
	all, err := items(node)
	if slices.ContainsFunc(all, func(item string) bool { return !isWord(item) }) {
		return nil, errors.New("items must be ASCII, and separated by commas")
	}
	return distinct(all), err
}

func distinct(all []string) []string {
	seen := map[string]bool{}
	return slices.DeleteFunc(all, func(item string) bool {
		repeated := seen[item]
		seen[item] = true
		return repeated
	})
}

func vSwitches(node *yaml.Node) ([]string, error) {
	all, err := items(node)
	for i, item := range all {
		parts := strings.Split(item, ":")
		all[i] = strings.TrimSpace(parts[len(parts)-1])
		if len(parts) > 2 || !strings.HasPrefix(all[i], "vsw-") || !isWord(all[i]) {
			return nil, fmt.Errorf("item %d is neither vsw-ID nor zone:vsw-ID", i+1)
		}
	}
	return distinct(all), err
}

func namespaces(node *yaml.Node) ([]string, error) {
	all, err := words(node)
	for _, name := range all {
		if len(validation.IsDNS1123Label(name)) > 0 {
			return nil, fmt.Errorf("%q is not a namespace name; leave the key out to allow all", name)
		}
	}
	return all, err
}

// pairs takes an object, or a list of name=value items.
func pairs(node *yaml.Node) ([][2]string, error) {
	var all [][2]string
	if node.Kind == yaml.MappingNode {
		for name, valueNode := range entries(node) {
			value, err := text(valueNode)
			if err != nil {
				return nil, err
			}
			all = append(all, [2]string{strings.TrimSpace(name.Value), value})
		}
		return all, nil
	}
	list, err := items(node)
	for i, item := range list {
		name, value, ok := strings.Cut(item, "=")
		if !ok {
			return nil, fmt.Errorf("item %d is not of the form name=value", i+1)
		}
		all = append(all, [2]string{strings.TrimSpace(name), strings.TrimSpace(value)})
	}
	return all, err
}

func rates(node *yaml.Node) (openapi.FixedRates, error) {
	all, err := pairs(node)
	if err != nil {
		return nil, err
	}
	names := products.All().Names()
	fixed := openapi.FixedRates{}
	var mistakes Mistakes
	for _, pair := range all {
		key := strings.ToLower(pair[0])
		product, action, _ := strings.Cut(key, ":")
		if _, repeated := fixed[key]; repeated {
			mistakes.Addf("%q is given twice", pair[0])
		}
		if !slices.Contains(names, product) || action == "" {
			mistakes.Addf("%q must be product:action, where the product is one of %s", pair[0], strings.Join(names, ", "))
		} else if fixed[key], err = openapi.ParseRate(pair[1]); err != nil {
			mistakes.Addf("%v", err)
		}
	}
	return fixed, mistakes.Err()
}
