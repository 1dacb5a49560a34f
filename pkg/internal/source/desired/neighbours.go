package desired

import (
	"cmp"
	"slices"
	"sync"

	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/lb"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
)

// InstanceOf names the instance that a Service uses, or else the one that it asks to reuse. It may be empty.
func InstanceOf(service *v1.Service) string {
	service = applied.Restored(service)
	bound := len(applied.Kinds(service)) > 0
	switch label := service.Labels[applied.InstanceLabel]; {
	case bound && label != "":
		return label
	case bound || service.Spec.Type == v1.ServiceTypeLoadBalancer:
		return ReuseWord(service)
	}
	return ""
}

// findNeighbours looks only when the planner asks, as most syncs change nothing that others share.
func (b *builder) findNeighbours() {
	b.Sees = b.cluster.Sees
	b.Neighbours = sync.OnceValue(func() []lb.Neighbour {
		services := slices.DeleteFunc(b.cluster.ServicesOn(b.ReuseID), func(other *v1.Service) bool {
			return other.Namespace == b.service.Namespace && other.Name == b.service.Name
		})
		slices.SortFunc(services, byAge)
		neighbours := make([]lb.Neighbour, len(services))
		for i, other := range services {
			neighbours[i] = b.neighbour(other)
		}
		return neighbours
	})
}

func (b *builder) neighbour(other *v1.Service) lb.Neighbour {
	return lb.Neighbour{
		Owner: lb.Owner{Namespace: other.Namespace, Service: other.Name, ClusterID: b.policy.ClusterID, DefaultName: cloudprovider.DefaultLoadBalancerName(other)},
		Older: byAge(other, b.service) < 0,
		Asks: sync.OnceValues(func() (setting.Settings, map[string]string) {
			// One that may not use the instance has no say in it.
			if b.policy.MayReuse != nil && !b.policy.MayReuse(other.Namespace) {
				return nil, nil
			}
			values := b.traits.Parse(other.Annotations, nil).Values
			return b.traits.Pick(values, setting.Instance, ""), values.Pairs(annotation.Tags)
		}),
	}
}

// byAge puts the older Service first. One that is only being previewed has no creation time, and comes last.
func byAge(a, b *v1.Service) int {
	if a.CreationTimestamp.IsZero() != b.CreationTimestamp.IsZero() {
		return -a.CreationTimestamp.Compare(b.CreationTimestamp.Time)
	}
	return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}
