package annotation

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/suggest"
)

// This file finds the annotations for one kind whose neglect could expose something, or lose it.

// kindForm takes nlb.key, and slips such as NLB.key, nlb-key and slb.key.
var kindForm = regexp.MustCompile(`^(?i:([a-z]?lb)[._-])(.+)$`)

// splitKind recognises an annotation that is meant for one kind, even under a wrong prefix.
func splitKind(name string) (kind, word string, found bool) {
	domain, rest, _ := strings.Cut(name, "/")
	// The official controller has always passed over such keys as slb-id, so under its prefixes only the dot counts.
	for _, prefix := range []string{Prefix, LegacyPrefix} {
		if suffix, official := strings.CutPrefix(name, prefix); official {
			kind, word, _ = strings.Cut(suffix, ".")
			return kind, word, word != "" && kindForm.MatchString(kind+".x")
		}
	}
	match := kindForm.FindStringSubmatch(rest)
	if match == nil {
		return "", "", false
	}
	_, ours := suggest.Nearest(domain+"/", []string{OwnPrefix})
	return match[1], match[2], ours
}

// noteSlip reports whether ignoring an annotation that is meant for one kind could expose something, or lose it.
func (t *Table) noteSlip(reading *Reading, typed, value string) bool {
	kindWord, word, _ := splitKind(typed)
	kind := alibaba.CLB
	if strings.EqualFold(kindWord, alibaba.NLB.Word()) {
		kind = alibaba.NLB
	}
	if strings.Contains(dashed(word), "source-range") && isAsked(value) {
		reading.Slips.Add(problem.Blocks, problem.UnknownAnnotation, typed, "source ranges hold for both kinds; use spec.loadBalancerSourceRanges")
		return true
	}
	// Behind the right prefix, the parser finds a misspelt key itself.
	if strings.HasPrefix(typed, kindPrefix(kind)) {
		return false
	}
	var subject Subject
	if port, key, forPort := splitPort(OwnPrefix + word); forPort {
		subject.Port, word = setting.PortNumber(port), key
	}
	row, near := t.Nearest(word)
	if !near || !row.Critical {
		return false
	}
	subject.Key = row.Key
	reading.Misspelt = append(reading.Misspelt, row.Key)
	reading.Slips.Add(problem.Blocks, problem.UnknownAnnotation, typed,
		"unknown annotation; did you mean %s? Correct or remove it", OfKind(kind, subject))
	return true
}

// Unmatched returns a problem for each restriction that is stated for the other kind alone, while nothing is said of it for this one.
// Such a manifest was written for the other kind, or for a Service that had it.
func (r *Parser) Unmatched(annotations, own map[string]string) problem.List {
	stated := r.Spellings(own)
	var unmatched problem.List
	for _, typed := range slices.Sorted(maps.Keys(annotations)) {
		name, meantFor := CutKind(typed)
		key, port, _ := r.table.Resolve(name)
		match := key
		switch value := annotations[typed]; {
		case meantFor != r.kind.Other() || !isAsked(value):
			continue
		case key == setting.ACLStatus:
			match = setting.SecurityGroupIDs
		case key == setting.SecurityGroupIDs:
			match = setting.ACLStatus
		case key == setting.AddressType && asksForPrivate("", value):
		case key != setting.CACert:
			continue
		}
		if len(stated[Subject{Key: match}])+len(stated[Subject{Key: match, Port: port}]) == 0 {
			unmatched.Add(problem.Blocks, problem.NoEffect, typed, "restricts only the kind %s, and the Service would get the kind %s; "+
				"set %s: %s, or state %s", r.kind.Other(), r.kind, KindKey, r.kind.Other().Word(), OfKind(r.kind, Subject{Key: match}))
		}
	}
	return unmatched
}
