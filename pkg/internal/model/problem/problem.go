// Package problem is the vocabulary in which the controller explains itself.
package problem

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Reason is a stable name for a cause. Conditions and events carry it, and
// docs/troubleshooting.md has an entry for each.
type Reason string

// The reasons that a problem can have.
const (
	InvalidAnnotation    Reason = "InvalidAnnotation"
	InvalidGateway       Reason = "InvalidGateway"
	UnknownAnnotation    Reason = "UnknownAnnotation"
	DeprecatedAnnotation Reason = "DeprecatedAnnotation"
	NoEffect             Reason = "NoEffect"
	SettingKept          Reason = "SettingKept"
	ImmutableSetting     Reason = "ImmutableSetting"
	SettingConflict      Reason = "SettingConflict"
	MarksRemoved         Reason = "MarksRemoved"
	LimitExceeded        Reason = "LimitExceeded"
	Forbidden            Reason = "ForbiddenByOperator"
	PolicyViolated       Reason = "PolicyViolated"
	Overruled            Reason = "OverruledByPolicy"
	ReuseRefused         Reason = "ReuseRefused"
	BalancerLost         Reason = "BalancerLost"
	MoveRefused          Reason = "MoveRefused"
	Restored             Reason = "Restored"
	ReclaimRefused       Reason = "ReclaimRefused"
	PortConflict         Reason = "PortConflict"
	PortUnsupported      Reason = "PortUnsupported"
	SourceRangesUnmet    Reason = "SourceRangesNotEnforceable"
	AddressUnavailable   Reason = "AddressUnavailable"
	InvalidCertificate   Reason = "InvalidCertificate"
	HairpinLimit         Reason = "HairpinLimit"
	ResourceLeft         Reason = "ResourceLeft"
	ForeignListenerLost  Reason = "ForeignListenerDeleted"
	Adopted              Reason = "Adopted"
	NoBackends           Reason = "NoBackends"
	BackendSkipped       Reason = "BackendSkipped"
	BackendOutsideVPC    Reason = "BackendOutsideVPC"
	WeightNotMet         Reason = "WeightNotMet"
	QuotaExceeded        Reason = "QuotaExceeded"
	PermissionDenied     Reason = "PermissionDenied"
	AccountBlocked       Reason = "AccountBlocked"
	CloudRefused         Reason = "CloudRefused"
	CloudError           Reason = "CloudError"
	Paused               Reason = "Paused"
	DriftDetected        Reason = "DriftDetected"
)

// The reasons that a private zone, or a name in it, can have.
const (
	PrivateZoneNotFound  Reason = "PrivateZoneNotFound"
	PrivateZoneNotBound  Reason = "PrivateZoneNotBound"
	PrivateZoneReserved  Reason = "PrivateZoneReserved"
	PrivateZoneForbidden Reason = "PrivateZoneForbidden"
	PrivateZoneFailed    Reason = "PrivateZoneFailed"
	PrivateNameTaken     Reason = "PrivateNameTaken"
	InvalidPrivateName   Reason = "InvalidPrivateName"
)

// Effect says what a problem does to a sync.
type Effect int

const (
	// Blocks leaves in doubt what the owner asks for. Only backends, certificates and narrower access are applied.
	Blocks Effect = iota + 1
	// Waits concerns one setting, which stays as it is. The rest still syncs.
	Waits
	// Fails concerns one item, such as a port. The rest still syncs.
	Fails
	// Degrades concerns the backends.
	Degrades
	// Warns changes nothing, but the user may not get what they expect.
	Warns
	// Holds is behaviour that an adopted balancer does not get until it is asked for.
	Holds
)

// Problem is one thing that the user should know.
type Problem struct {
	Effect Effect
	Reason Reason
	// Field is what the problem is about, as the user spelt it. It may be empty.
	Field   string
	Message string
	// A problem from the engine may have a Path in place of the Field, and a Remedy that the Message lacks.
	Path   Path
	Remedy Remedy
}

// New formats a problem.
func New(effect Effect, reason Reason, field, format string, args ...any) Problem {
	return Problem{Effect: effect, Reason: reason, Field: field, Message: fmt.Sprintf(format, args...)}
}

// Error lets a problem travel as the error of a step.
func (p Problem) Error() string {
	about := cmp.Or(p.Field, string(p.Path))
	if about == "" {
		return p.Message
	}
	return about + ": " + p.Message
}

// List holds problems in the order found, each once.
type List []Problem

// Add formats a problem and appends it.
func (l *List) Add(effect Effect, reason Reason, field, format string, args ...any) {
	l.Append(New(effect, reason, field, format, args...))
}

// Append adds the problems that the list does not have yet.
func (l *List) Append(problems ...Problem) {
	for _, p := range problems {
		if !slices.Contains(*l, p) {
			*l = append(*l, p)
		}
	}
}

// With returns the problems that have one of the effects.
func (l List) With(effects ...Effect) List {
	var found List
	for _, p := range l {
		if slices.Contains(effects, p.Effect) {
			found = append(found, p)
		}
	}
	return found
}

// Errors returns the problems that keep the balancer from being as its owner asks.
func (l List) Errors() List { return l.With(Blocks, Waits, Fails) }

// Blocked reports whether configuration changes must wait for the user.
func (l List) Blocked() bool { return len(l.With(Blocks)) > 0 }

func (l List) String() string {
	texts := make([]string, len(l))
	for i, p := range l {
		texts[i] = p.Error()
	}
	return strings.Join(texts, "; ")
}
