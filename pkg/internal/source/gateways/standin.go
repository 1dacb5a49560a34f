package gateways

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/standin"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
)

// originAnnotation has a stand-in's origin. So a sync sees one version of the Gateway, and each edit of that is one of the stand-in.
const originAnnotation = "stand-in/origin"

// origin is what a stand-in keeps of its Gateway.
type origin struct {
	Spec     gatewayv1.GatewaySpec
	Problems problem.List
}

func originOf(standIn *v1.Service) (found origin) {
	_ = json.Unmarshal([]byte(standIn.Annotations[originAnnotation]), &found) // StandIn has written it.
	return found
}

func ownLabels() []string {
	return []string{applied.Own.HashLabel(), applied.Own.InstanceLabel(), applied.Own.SecurityGroupLabel()}
}

// StandIn returns the Service that stands in for a Gateway. That of another controller's Gateway asks for no balancer.
func StandIn(gateway *gatewayv1.Gateway, class *gatewayv1.GatewayClass) *v1.Service {
	standIn := &v1.Service{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: gateway.Namespace, Name: standin.Name(cache.MetaObjectToName(gateway)).Name, UID: gateway.UID,
			ResourceVersion: gateway.ResourceVersion, Generation: gateway.Generation,
			CreationTimestamp: gateway.CreationTimestamp, DeletionTimestamp: gateway.DeletionTimestamp,
			ManagedFields: gateway.ManagedFields,
		},
		Spec:   v1.ServiceSpec{Type: v1.ServiceTypeClusterIP},
		Status: storedStatus(gateway.Status),
	}
	for _, label := range ownLabels() {
		if value, set := gateway.Labels[label]; set {
			metav1.SetMetaDataLabel(&standIn.ObjectMeta, label, value)
		}
	}
	if slices.Contains(gateway.Finalizers, Finalizer) {
		standIn.Finalizers = []string{applied.Own.Finalizer(alibaba.NLB)}
	}
	if Serves(gateway, class) {
		standIn.Spec.Type = v1.ServiceTypeLoadBalancer
		standIn.Spec.LoadBalancerClass = new(applied.OwnNLBClass)
	}
	listeners := lists.Only(listenersOf(gateway.Spec), isAccepted)
	for _, l := range listeners {
		port := v1.ServicePort{Name: string(l.Name), Protocol: v1.Protocol(l.ServedPort().Protocol), Port: l.Port}
		if l.endsTLS() {
			port.AppProtocol = new(standin.EndsTLS)
		}
		standIn.Spec.Ports = append(standIn.Spec.Ports, port)
	}

	settings := settingsOf(gateway, listeners)
	text, _ := json.Marshal(origin{gateway.Spec, append(problemsOf(gateway.Spec, class), settings.problems...)}) // Plain data always encodes.
	standIn.Annotations = settings.annotations
	standIn.Annotations[originAnnotation] = string(text)
	return standIn
}

// settings are the annotations that a Gateway states in any of its three places.
type settings struct {
	annotations map[string]string
	problems    problem.List
}

// settingsOf also takes the Gateway's own annotations. Whoever is used to Services writes them there, and ignoring
// an address-type would make the NLB public. The spec wins over them, and a listener's TLS options win over both.
func settingsOf(gateway *gatewayv1.Gateway, listeners []*Listener) settings {
	s := settings{annotations: map[string]string{}}
	maps.Copy(s.annotations, gateway.Annotations)
	if infrastructure := gateway.Spec.Infrastructure; infrastructure != nil {
		for _, key := range slices.Sorted(maps.Keys(infrastructure.Annotations)) {
			if key != annotation.Record {
				s.state(string(key), infrastructure.Annotations[key], "spec.infrastructure.annotations")
			}
		}
	}
	for _, l := range listeners {
		if l.TLS == nil {
			continue
		}
		for _, key := range slices.Sorted(maps.Keys(l.TLS.Options)) {
			// Ignoring it would open the port to all.
			if key == v1.AnnotationLoadBalancerSourceRangesKey {
				s.problems.Add(problem.Blocks, problem.InvalidAnnotation, string(key),
					"cannot be set in the tls.options of the listener %s; state it for all ports, in spec.infrastructure.annotations", l.Name)
			}
			for _, prefix := range []string{annotation.OwnPrefix, annotation.Prefix} {
				if word, ours := strings.CutPrefix(string(key), prefix); ours {
					s.state(annotation.OfPort(l.Port, setting.Key(word)), l.TLS.Options[key], "the tls.options of the listener "+string(l.Name))
				}
			}
		}
	}
	delete(s.annotations, annotation.NewRecord)
	delete(s.annotations, v1.LastAppliedConfigAnnotation)
	return s
}

func (s *settings) state(name string, value gatewayv1.AnnotationValue, place string) {
	if earlier, stated := s.annotations[name]; stated && earlier != string(value) {
		s.problems.Add(problem.Warns, problem.NoEffect, name, "is stated twice, and the value in %s counts; keep one", place)
	}
	s.annotations[name] = string(value)
}

// withMarks returns a Gateway's metadata with the changes that were made to the marks of its stand-in.
func withMarks(metadata metav1.ObjectMeta, old, changed *v1.Service) metav1.ObjectMeta {
	marked := metadata.DeepCopy()
	follow := func(values map[string]string, key string, old, changed map[string]string) map[string]string {
		value, set := changed[key]
		switch {
		case value == old[key]:
		case !set:
			delete(values, key)
		case values == nil:
			values = map[string]string{key: value}
		default:
			values[key] = value
		}
		return values
	}
	for _, label := range ownLabels() {
		marked.Labels = follow(marked.Labels, label, old.Labels, changed.Labels)
	}
	marked.Annotations = follow(marked.Annotations, annotation.Record, old.Annotations, changed.Annotations)
	switch had, has := len(old.Finalizers) > 0, len(changed.Finalizers) > 0; {
	case had && !has:
		marked.Finalizers = lists.Missing(marked.Finalizers, []string{Finalizer})
	case has && !had && !slices.Contains(marked.Finalizers, Finalizer):
		marked.Finalizers = append(marked.Finalizers, Finalizer)
	}
	return *marked
}
