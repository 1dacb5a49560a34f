package kubeview

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
)

func TestSlimEndpointsKeepWhatDecidesTraffic(t *testing.T) {
	essential := func() []discoveryv1.Endpoint {
		return []discoveryv1.Endpoint{
			{Addresses: []string{"10.0.0.1"}, NodeName: new("node-1"), Conditions: discoveryv1.EndpointConditions{Ready: new(true)},
				TargetRef: &v1.ObjectReference{Kind: "Pod", Namespace: "default", Name: "web-1", UID: "uid-1"}},
			{Addresses: []string{"10.0.0.2"}, NodeName: new("node-1"),
				Conditions: discoveryv1.EndpointConditions{Ready: new(false), Serving: new(true), Terminating: new(true)}},
			{Addresses: []string{"10.0.0.3"}},
		}
	}
	whole := essential()
	whole[0].Zone = new("zone-a")
	whole[0].TargetRef.ResourceVersion = "7"
	slim := slimEndpoints(whole)
	if diff := cmp.Diff(essential(), slim); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
	if slim[0].NodeName != slim[1].NodeName {
		t.Error("the name of a node is kept twice")
	}
}
