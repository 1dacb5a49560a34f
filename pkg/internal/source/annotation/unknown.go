package annotation

import (
	"slices"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/suggest"
)

// explainUnknown reports a key that is meant for this controller, but is not in the table.
func (r *Parser) explainUnknown(p *Parsed, name, raw string, hold Hold) {
	suffix, ours := r.table.ownSuffix(name)
	word := dashed(suffix)
	if !ours || name == Record || name == NewRecord || word == "private-zone-enable" { // That one is for the virtual node add-on.
		return
	}
	row, near := r.table.Nearest(suffix)
	switch {
	case asksForPrivate(word, raw) && !p.Values.Has(setting.AddressType) && (!near || row.Key != setting.IPv6AddressType):
		row, near = r.table.Row(setting.AddressType)
	case strings.HasPrefix(word, "private-zone-"):
		p.Problems.Add(problem.Warns, problem.NoEffect, name,
			"this annotation has no effect; remove it, and for a name in the private zone use %s", PrivateDNSNames)
		return
	case word == "slb-network-type" || word == "region" || word == "tunnel-type":
		p.Problems.Add(problem.Warns, problem.NoEffect, name, "this annotation has no effect; remove it")
		return
	}
	p.HasUnknown = true
	matters := row.For(r.kind) != nil || Restricts(row.Key, raw)
	if near && row.Critical && matters && !p.Values.Has(row.Key) && !hold(name, raw) {
		p.Misspelt = append(p.Misspelt, row.Key)
		p.Problems.Add(problem.Blocks, problem.UnknownAnnotation, name,
			"unknown annotation; did you mean %s? Correct or remove it", Of(row.Key))
		return
	}
	if !near {
		row, near = r.related(word)
	}
	if near {
		p.Problems.Add(problem.Warns, problem.UnknownAnnotation, name, "unknown annotation; did you mean %s?", Of(row.Key))
	} else {
		p.Problems.Add(problem.Warns, problem.UnknownAnnotation, name, "unknown annotation; it is ignored")
	}
}

// asksForPrivate recognises the ways in which other clouds, and people who guess, ask for a private balancer.
func asksForPrivate(word, raw string) bool {
	private := []string{"intranet", "internal", "private"}
	value := strings.ToLower(strings.TrimFunc(raw, func(r rune) bool { return setting.IsPadding(r) || r == ',' }))
	return slices.Contains(private, value) || slices.Contains(private, word) && !IsOff(value)
}

// Nearest finds the row that a misspelt key most likely means. The word has no prefix.
func (t *Table) Nearest(word string) (Row, bool) {
	// By its letters this is nearer to health-check-uri.
	if dashed(word) == "health-check-port" {
		return t.Row(setting.HealthCheckPort)
	}
	words := make([]string, len(t.rows))
	for i, row := range t.rows {
		words[i] = wordOf(row.Key)
	}
	nearest, ok := suggest.Nearest(strings.ReplaceAll(dashed(word), "_", "-"), words)
	if !ok {
		return Row{}, false
	}
	return t.rows[slices.Index(words, nearest)], true
}

// wordOf is the key without any prefix.
func wordOf(k setting.Key) string { return string(k[strings.LastIndex(string(k), "/")+1:]) }

// related finds the row that has most of its words in a key that is too far off to be a slip of the finger.
func (r *Parser) related(word string) (best Row, found bool) {
	// A hint is worth giving once half of the letters are in shared words.
	bestShare := 0.49
	letters := strings.NewReplacer("-", "", "_", "").Replace(word)
	for _, row := range r.table.rows {
		words := strings.Split(wordOf(row.Key), "-")
		shared := 0
		for _, w := range words {
			if len(w) > 2 && strings.Contains(letters, w) {
				shared += len(w)
			}
		}
		share := float64(2*shared) / float64(len(letters)+len(strings.Join(words, "")))
		if share > bestShare && (row.For(r.kind) != nil || row.Apart != nil) {
			best, bestShare, found = row, share, true
		}
	}
	return best, found
}

// ownSuffix returns what follows one of our prefixes, even a misspelt one.
func (t *Table) ownSuffix(name string) (string, bool) {
	lower := strings.ToLower(name)
	if len(lower) != len(name) {
		return "", false
	}
	prefixes := []string{Prefix, LegacyPrefix, OwnPrefix}
	for _, prefix := range prefixes {
		if strings.HasPrefix(lower, prefix) {
			return name[len(prefix):], true
		}
	}
	for _, row := range t.rows {
		if start, ok := strings.CutSuffix(lower, wordOf(row.Key)); ok {
			_, misspelt := suggest.Nearest(start, prefixes)
			dropped := start == "" || start == "service.beta.kubernetes.io/"
			if misspelt || dropped && row.Key == setting.AddressType {
				return wordOf(row.Key), true
			}
		}
	}
	if _, misspelt := suggest.Nearest(lower, []string{string(BackendType)}); misspelt {
		return wordOf(BackendType), true
	}
	domain, rest, qualified := strings.Cut(lower, "/")
	if !qualified && strings.Contains(lower, "-loadbalancer-") {
		domain, rest = "service", lower
	}
	if !strings.HasPrefix(domain, "service") || !strings.HasPrefix(rest, "ali") {
		return "", false
	}
	// Drop the words that make up the prefix, however they are spelt.
	words := strings.Split(strings.ReplaceAll(rest, "_", "-"), "-")[1:]
	for len(words) > 1 && belongsToPrefix(words[0]) {
		words = words[1:]
	}
	return strings.Join(words, "-"), true
}

// belongsToPrefix recognises "cloud", "load", "balancer", "slb" and the like.
func belongsToPrefix(word string) bool {
	starts := func(part string) bool { return strings.HasPrefix(word, part) }
	return starts("clo") || starts("lo") || starts("bal") || strings.HasSuffix(word, "lb")
}

// asksOtherCloudForPrivate recognises the annotations by which charts ask other clouds for a private balancer, such as
// aws-load-balancer-scheme: internal, azure-load-balancer-internal: "true" and qcloud-loadbalancer-internal-subnetid.
func asksOtherCloudForPrivate(name, raw string) bool {
	name = strings.ToLower(name)
	value := strings.ToLower(strings.TrimFunc(raw, setting.IsPadding))
	contains := func(parts ...string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(name, part) })
	}
	ours := strings.HasPrefix(name, Prefix) || strings.HasPrefix(name, LegacyPrefix)
	switch {
	case ours || value == "" || IsOff(value):
		return false
	case name == "kubernetes.io/elb.autocreate": // Huawei describes the balancer in JSON.
		return strings.Contains(value, `"inner"`)
	case !contains("load-balancer", "loadbalancer", "/elb."):
		return false
	}
	return contains("internal", "disable-public") || slices.Contains([]string{"internal", "intranet", "private", "inner"}, value)
}
