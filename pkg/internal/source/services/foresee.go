package services

import (
	"cmp"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
)

// This file judges a move without the cloud.

// Foresee is Obstacles for an old balancer that cannot be read. What the Service leaves open is taken to suit
// the new balancer, so the controller is certain to find each of these obstacles.
func Foresee(old, next *State, product Product) problem.List {
	addressType := "internet"
	if old.Reused() {
		addressType = cmp.Or(next.Instance[setting.AddressType], "internet")
	}
	instance := &model.Instance{Settings: setting.Settings{setting.AddressType: addressType}.With(old.Instance)}
	if !old.Reused() {
		instance.Settings = instance.Settings.With(old.Defaults, old.Instance)
	}
	if old.Address != "" || old.PublishElasticIPs && next.reading.States(setting.AddressType, 0) {
		instance.PublicIPs = []string{old.Address}
	}
	s := Succession{Old: old, New: next, Observed: &model.Observed{Instance: instance, Listeners: assumedListeners(old, next)}}
	if !old.OwnsListeners {
		return nil // The Service says nothing of the user's listeners.
	}
	return s.Obstacles(product)
}

// assumedListeners are the old balancer's as the Service asks for them. A PROXY protocol that it does not state may be set by hand.
func assumedListeners(old, next *State) []model.Listener {
	listeners := make([]model.Listener, len(old.Listeners))
	for i, wanted := range old.Listeners {
		unstated := setting.Settings{}
		for _, successor := range next.Listeners {
			if successor.Serves == wanted.Serves && wanted.Port.Protocol != setting.HTTP && wanted.Port.Protocol != setting.HTTPS {
				unstated[setting.ProxyProtocol] = successor.Settings[setting.ProxyProtocol]
			}
		}
		listeners[i] = model.Listener{Port: wanted.Port, RedirectTo: wanted.RedirectTo, Settings: unstated.With(wanted.Settings)}
	}
	return listeners
}

// TurnedOff refuses a move to a kind that the controller does not serve.
func TurnedOff(kind alibaba.Kind) problem.Problem {
	return problem.New(problem.Blocks, problem.MoveRefused, annotation.Of(annotation.MoveTo),
		"the operator has turned off the controller for the kind %s (--controllers)", kind)
}
