package annotation

import (
	"maps"
	"slices"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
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

// HasKindForm reports whether the annotation can be stated for one kind. Those with a prefix of their own cannot.
func (r Row) HasKindForm() bool { return !strings.Contains(string(r.Key), "/") }

// CutKind returns the annotation for both kinds that goes with one for a single kind. Any other is returned as it is, with no kind.
func CutKind(name string) (plain string, kind alibaba.Kind) {
	for _, kind := range []alibaba.Kind{alibaba.CLB, alibaba.NLB} {
		word, found := strings.CutPrefix(name, kindPrefix(kind))
		switch {
		case found && strings.HasPrefix(OwnPrefix+word, PortPrefix):
			return OwnPrefix + word, kind
		case found:
			return Prefix + word, kind
		}
	}
	return name, ""
}

// InstanceWord is the id that a Service asks to reuse for a kind, before the table has read it.
func InstanceWord(annotations map[string]string, kind alibaba.Kind) string {
	own := OfKind(kind, Subject{Key: ID})
	if _, stated := annotations[own]; stated {
		return Word(annotations, own)
	}
	if id := plainInstance(annotations); alibaba.KindOfID(id) != kind.Other() {
		return id
	}
	return ""
}

func plainInstance(annotations map[string]string) string {
	if id := Word(annotations, Of(ID)); id != "" {
		return id
	}
	return Word(annotations, LegacyPrefix+string(ID))
}

// Reading is the annotations of a Service as they hold for one kind.
type Reading struct {
	Annotations map[string]string
	// Typed maps each annotation that was stated for this kind alone to the Service's spelling.
	Typed map[string]string
	// Slips are critical keys behind something that only resembles a kind's prefix, and Misspelt the keys that they seem to mean.
	Slips    problem.List
	Misspelt []setting.Key
}

// States reports whether a setting of a port is stated for this kind alone.
func (r Reading) States(key setting.Key, port int32) bool {
	return r.Typed[Of(key)] != "" || r.Typed[OfPort(port, key)] != ""
}

// Read puts what is stated for the parser's kind in the place of what is stated for both, and leaves out the other kind's.
// While a Service is moving, that includes the settings which only the other kind has.
func (r *Parser) Read(annotations map[string]string, moving bool) Reading {
	return r.table.read(r.kind, annotations, moving)
}

func (t *Table) read(kind alibaba.Kind, annotations map[string]string, moving bool) Reading {
	var withKind []string
	for name := range annotations {
		if _, _, found := splitKind(name); found && !t.meansNames(name) {
			withKind = append(withKind, name)
		}
	}
	// What is left in Git from a move, or is there for a Service that has no balancer yet, was written for two kinds as well.
	forTwoKinds := moving || MoveTarget(annotations) != "" || GarblesMove(annotations)
	if len(withKind) == 0 && !forTwoKinds {
		return Reading{Annotations: annotations}
	}

	reading := Reading{Annotations: maps.Clone(annotations), Typed: map[string]string{}}
	slices.Sort(withKind)
	for _, typed := range withKind {
		name, meantFor := CutKind(typed)
		switch {
		case t.noteSlip(&reading, typed, annotations[typed]), meantFor == kind.Other():
			delete(reading.Annotations, typed)
		case meantFor == kind:
			t.overrule(&reading, name, typed)
		}
	}
	if forTwoKinds {
		theirs := t.keysOfOther(kind, annotations, reading, moving)
		maps.DeleteFunc(reading.Annotations, func(name, value string) bool {
			key, _, known := t.Resolve(name)
			idle := moving && t.byKey[key].For(kind) == nil && t.byKey[key].Apart == nil && !Restricts(key, value)
			return known && reading.Typed[name] == "" && (idle || slices.Contains(theirs, key))
		})
	}
	return reading
}

// overrule gives an annotation the value of its form for one kind, and drops its other spellings.
func (t *Table) overrule(reading *Reading, name, typed string) {
	value := reading.Annotations[typed]
	meant, known := t.Subject(name)
	maps.DeleteFunc(reading.Annotations, func(other, _ string) bool {
		subject, _ := t.Subject(other)
		return other == typed || known && subject == meant
	})
	reading.Annotations[name] = value
	reading.Typed[name] = typed
}

// keysOfOther lists the keys that are plainly meant for the other balancer. A restriction is only if this kind has one of its own.
func (t *Table) keysOfOther(kind alibaba.Kind, annotations map[string]string, reading Reading, moving bool) []setting.Key {
	var theirs []setting.Key
	if alibaba.KindOfID(plainInstance(annotations)) == kind.Other() {
		theirs = append(theirs, ID, VGroupPort)
	}
	if InstanceWord(annotations, kind.Other()) != "" && InstanceWord(annotations, kind) == "" {
		theirs = append(theirs, ForceOverrideListeners, VGroupPort)
	}
	for name, value := range reading.Annotations {
		key, port, _ := t.Resolve(name)
		switch {
		case !isAsked(value) || port != 0 && !moving: // During a move, each port is compared with the old one.
		case kind == alibaba.NLB && key == setting.SecurityGroupIDs:
			theirs = append(theirs, setting.ACLStatus, setting.ACLID, setting.ACLType)
		case kind == alibaba.CLB && key == setting.ACLStatus:
			theirs = append(theirs, setting.SecurityGroupIDs)
		}
	}
	return theirs
}

// Particular returns those of a moving Service's annotations that reach only the parser's kind, as the Service spells them.
func (r *Parser) Particular(annotations map[string]string) map[string]string {
	own, other := r.Read(annotations, true), r.table.read(r.kind.Other(), annotations, true)
	particular := map[string]string{}
	for name, value := range own.Annotations {
		_, shared := other.Annotations[name]
		key, _, known := r.table.Resolve(name)
		switch typed := own.Typed[name]; {
		case typed != "":
			particular[typed] = value
		case known && r.Get(key) != nil && (!shared || r.table.byKey[key].For(r.kind.Other()) == nil):
			particular[name] = value
		}
	}
	return particular
}

// Counterpart is the key that does the same job under another name, for other protocols or the other kind.
func Counterpart(key setting.Key) setting.Key {
	for _, keys := range [][2]setting.Key{
		{setting.HealthCheckSwitch, setting.HealthCheckFlag},
		{"established-timeout", "idle-timeout"},
		{"health-check-timeout", setting.HealthCheckTimeout},
	} {
		if i := slices.Index(keys[:], key); i >= 0 {
			return keys[1-i]
		}
	}
	return key
}
