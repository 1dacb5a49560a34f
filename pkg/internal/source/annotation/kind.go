package annotation

import (
	"maps"
	"slices"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// This file lets one Service describe a balancer of each kind, as it must while it moves.

func kindPrefix(kind alibaba.Kind) string { return OwnPrefix + kind.Word() + "." }

// OfKind returns the annotation that states a setting for one kind alone.
func OfKind(kind alibaba.Kind, subject Subject) string {
	if subject.Port != 0 {
		return kindPrefix(kind) + strings.TrimPrefix(OfPort(subject.Port, subject.Key), OwnPrefix)
	}
	return kindPrefix(kind) + wordOf(subject.Key)
}

// InstanceWord is the id that a Service asks to reuse for a kind, before the table has read it.
func InstanceWord(annotations map[string]string, kind alibaba.Kind) string {
	own := OfKind(kind, Subject{Key: ID})
	if _, stated := annotations[own]; stated {
		return Word(annotations, own)
	}
	id := Word(annotations, Of(ID))
	if id == "" {
		id = Word(annotations, LegacyPrefix+string(ID))
	}
	if alibaba.KindOfID(id) == kind.Other() {
		return ""
	}
	return id
}

// Reading is the annotations of a Service as they hold for one kind.
type Reading struct {
	Annotations map[string]string
	// Typed maps each annotation that was stated for this kind alone to the Service's spelling.
	Typed map[string]string
}

// States reports whether a setting of a port is stated for this kind alone.
func (r Reading) States(key setting.Key, port int32) bool {
	return r.Typed[Of(key)] != "" || r.Typed[OfPort(port, key)] != ""
}

// Read puts what is stated for the parser's kind in the place of what is stated for both, and leaves out the other kind's.
// While a Service is moving, that includes the settings which only the other kind has.
func (r *Parser) Read(annotations map[string]string, moving bool) Reading {
	own, other := kindPrefix(r.kind), kindPrefix(r.kind.Other())
	var forOneKind []string
	for name := range annotations {
		if strings.HasPrefix(name, own) || strings.HasPrefix(name, other) {
			forOneKind = append(forOneKind, name)
		}
	}
	bothKinds := moving || MoveTarget(annotations) != "" || GarblesMove(annotations)
	if len(forOneKind) == 0 && !bothKinds {
		return Reading{Annotations: annotations}
	}

	reading := Reading{Annotations: maps.Clone(annotations), Typed: map[string]string{}}
	if bothKinds {
		r.dropOtherKind(reading.Annotations, moving)
	}
	spellings := r.Spellings(annotations)
	for _, typed := range forOneKind {
		delete(reading.Annotations, typed)
		word, isOwn := strings.CutPrefix(typed, own)
		if !isOwn {
			continue
		}
		name := Prefix + word
		if strings.HasPrefix(OwnPrefix+word, PortPrefix) {
			name = OwnPrefix + word
		}
		if subject, known := r.Subject(name); known {
			maps.DeleteFunc(reading.Annotations, func(name, _ string) bool { return slices.Contains(spellings[subject], name) })
		}
		reading.Typed[name] = typed
	}
	for name, typed := range reading.Typed {
		reading.Annotations[name] = annotations[typed]
	}
	return reading
}

// dropOtherKind removes what is plainly meant for the other balancer. A restriction goes only if this kind has one of its own.
func (r *Parser) dropOtherKind(annotations map[string]string, moving bool) {
	var theirs []setting.Key
	otherInstance := InstanceWord(annotations, r.kind.Other())
	if plain := Word(annotations, Of(ID)) + Word(annotations, LegacyPrefix+string(ID)); alibaba.KindOfID(plain) == r.kind.Other() {
		theirs = append(theirs, ID, VGroupPort)
	}
	if otherInstance != "" && InstanceWord(annotations, r.kind) == "" {
		theirs = append(theirs, ForceOverrideListeners, VGroupPort)
	}
	states := func(key setting.Key) bool {
		value, forKind := annotations[OfKind(r.kind, Subject{Key: key})]
		return isAsked(value) || !forKind && isAsked(annotations[Of(key)])
	}
	switch {
	case r.kind == alibaba.NLB && states(setting.SecurityGroupIDs):
		theirs = append(theirs, setting.ACLStatus, setting.ACLID, setting.ACLType)
	case r.kind == alibaba.CLB && states(setting.ACLStatus):
		theirs = append(theirs, setting.SecurityGroupIDs)
	}
	maps.DeleteFunc(annotations, func(name, value string) bool {
		key, _, known := r.table.Resolve(name)
		idle := moving && r.Get(key) == nil && !Restricts(key, value)
		return known && (idle || slices.Contains(theirs, key))
	})
}
