package endpoints_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/endpoints"
)

// noNodes is a cluster that has only what its slices say.
type noNodes struct{ endpoints.Cluster }

func (noNodes) Node(string) *v1.Node { return nil }

// shareOf has the pods from 10.<service>.0.<first> on.
func shareOf(service, first, pods, weight int) *endpoints.Share {
	slice := &discoveryv1.EndpointSlice{AddressType: discoveryv1.AddressTypeIPv4}
	for pod := first; pod < first+pods; pod++ {
		slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{Addresses: []string{fmt.Sprintf("10.%d.0.%d", service, pod)}})
	}
	chooser := endpoints.NewChooser(endpoints.Choice{Service: &v1.Service{}, Slices: []*discoveryv1.EndpointSlice{slice},
		Cluster: noNodes{}, Mode: endpoints.PodMode, IPv4: true, Each: 100, Problems: &problem.List{}})
	return &endpoints.Share{Chooser: chooser, Port: v1.ServicePort{TargetPort: intstr.FromInt32(80)}, Weight: weight}
}

func TestEachServiceGetsItsShareWithinTwoPoints(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 1000 {
		var shares []*endpoints.Share
		var asked []float64
		var askedInAll float64
		for service := range 2 + random.IntN(15) {
			pods := random.IntN([]int{3, 10, 120}[random.IntN(3)])
			weight := random.IntN([]int{3, 101, 1000001}[random.IntN(3)])
			shares = append(shares, shareOf(service, 0, pods, weight))
			asked = append(asked, float64(weight*min(1, pods)))
			askedInAll += asked[service]
		}
		var set model.BackendSet
		endpoints.Split(&set, shares, true)

		got, gotInAll := make([]float64, len(shares)), 0.0
		for _, backend := range set.Backends {
			var service, pod int
			if _, err := fmt.Sscanf(backend.IP, "10.%d.0.%d", &service, &pod); err != nil || backend.Weight < 0 || backend.Weight > 100 {
				t.Fatalf("%+v: %v", backend, err)
			}
			got[service] += float64(backend.Weight)
			gotInAll += float64(backend.Weight)
		}
		for service, share := range shares {
			wanted, found := 100*asked[service]/max(1, askedInAll), 100*got[service]/max(1, gotInAll)
			if math.Abs(wanted-found) > 2 || wanted == 0 && found != 0 || wanted >= 1 && found == 0 || share.Carries != (found > 0) {
				t.Fatalf("the weights %v give %v: Service %d gets %.2f%% for %.2f%%", asked, got, service, found, wanted)
			}
		}
	}
}

func TestAPodOfTwoServicesGetsItsPartOfBoth(t *testing.T) {
	var set model.BackendSet
	endpoints.Split(&set, []*endpoints.Share{shareOf(0, 0, 2, 50), shareOf(0, 1, 1, 50)}, true)
	got := fmt.Sprint(len(set.Backends), set.Backends[0].IP, set.Backends[0].Weight, set.Backends[1].Weight)
	if want := fmt.Sprint(2, "10.0.0.1", 100, 33); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
