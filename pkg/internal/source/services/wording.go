package services

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/policy"
)

// The engine names what a problem is about by its path in the model. This file puts that into the words of a Service.

// The fields of a Service that paths stand for.
const (
	addressField      = "spec.loadBalancerIP"
	sourceRangesField = policy.SourceRangesField
)

// FieldOf is the field or annotation that states a part of the model.
func FieldOf(path problem.Path) string {
	switch path {
	case problem.Address:
		return addressField
	case problem.IPFamilies:
		return "spec.ipFamilies"
	case problem.SourceRanges:
		return sourceRangesField
	case problem.Reclaim:
		return annotation.Of(annotation.Reclaim)
	case problem.Reuse:
		return annotation.Of(annotation.ID)
	case problem.Secret:
		return annotation.Of(annotation.TLSSecret)
	case problem.SharedGroup:
		return annotation.Of(annotation.VGroupPort)
	case problem.Tags:
		return annotation.Of(annotation.Tags)
	}
	return annotation.Of(setting.Key(path))
}

// fieldAt is FieldOf for a path that may name the setting of one listener or group.
func (s *State) fieldAt(path problem.Path) string {
	key, place := setting.Key(path).Split()
	if key == "" { // The path is no setting.
		return FieldOf(path)
	}
	for _, listener := range s.Listeners {
		if place != "" && (listener.Place == place || s.Sets[listener.Set].Place == place) {
			return annotation.OfPort(listener.Serves.Number, key)
		}
	}
	return annotation.Of(key)
}

// AnnotationOf returns the annotation that gives a resource a setting, or "" if none does.
func (s *State) AnnotationOf(key setting.Key, particulars model.Particulars) string {
	switch {
	case slices.Contains(particulars.Own, key):
		return s.fieldAt(problem.Setting(key.At(particulars.Place)))
	case s.Values.Has(key):
		return annotation.Of(key)
	}
	return ""
}

// Worded returns problems as the Service's owner is to read them.
func (s *State) Worded(problems ...problem.Problem) (worded problem.List) {
	for _, p := range problems {
		if p.Path != "" {
			p.Field = s.fieldAt(p.Path)
		}
		if p.Remedy != 0 {
			p.Message += "; " + s.advice(p.Remedy)
		}
		worded.Append(problem.Problem{Effect: p.Effect, Reason: p.Reason, Field: p.Field, Message: p.Message})
	}
	return s.attributed(worded)
}

// WordedChanges is Worded for differences. Those of settings go by their short names.
func WordedChanges(changes []model.Change) []model.Change {
	changes = slices.Clone(changes)
	for i, change := range changes {
		if change.Field == string(problem.Address) {
			changes[i].Field = addressField
		}
	}
	return changes
}

// FewerBackends says how a Service uses less of the quota of backends.
const FewerBackends = "raise that quota in the Quota Center, or use less of it with externalTrafficPolicy: Local, backend-label, " +
	"pod backends or fewer ports"

func (s *State) advice(remedy problem.Remedy) string {
	switch remedy {
	case problem.AllowRecreation:
		return fmt.Sprintf("to create one, annotate the Service with %s=%s", annotation.Recreate, cmp.Or(s.LastID, s.Published[0]))
	case problem.RestoreReuse:
		return "restore the annotation, or create a new Service"
	case problem.ReclaimInstead:
		return "to take back that of a Service which is gone, name it in " + annotation.Of(annotation.Reclaim) + " instead"
	case problem.StateValue:
		return "set the annotation to the value that you want"
	case problem.StateValues:
		return "annotate the values that you want, or change them in the console"
	case problem.StateIfNeeded:
		return "it is reset at the next edit, so set the annotation if the backends need it"
	case problem.RemoveUnknown:
		return "it is reset once the Service has no unknown annotation"
	case problem.StateAddressType:
		return "set " + annotation.Of(setting.AddressType) + " to intranet or internet"
	case problem.StateCertificate:
		return "set " + annotation.Of(setting.CertID) + " or " + annotation.Of(annotation.TLSSecret)
	case problem.StateVSwitch:
		return "set this annotation, or vswitchid in the cloud config"
	case problem.StateZones:
		return "set this annotation to zone:vSwitch,zone:vSwitch"
	case problem.UseFewerBackends:
		return FewerBackends
	case problem.UseFewerRanges:
		return "have that quota raised, merge ranges, or use an NLB"
	case problem.RegisterByAddress:
		return "use an NLB with server-group-type: Ip, or node backends"
	}
	return ""
}

// explained lists what the Service's problems are about, as paths.
func (s *State) explained() []problem.Path {
	var paths []problem.Path
	for _, p := range s.Problems {
		key := strings.TrimPrefix(strings.TrimPrefix(p.Field, annotation.Prefix), annotation.LegacyPrefix)
		if strings.HasPrefix(key, annotation.PortPrefix) {
			key = key[strings.LastIndex(key, ".")+1:]
		}
		switch {
		case p.Effect == problem.Holds:
		case key == string(annotation.TLSSecret):
			paths = append(paths, problem.Secret)
		default:
			paths = append(paths, problem.Setting(setting.Key(key)))
		}
	}
	return paths
}
