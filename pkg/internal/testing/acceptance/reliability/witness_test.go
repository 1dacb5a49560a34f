package reliability

import (
	"cmp"
	"slices"
	"sync"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// verifier fails a test unless a claim holds.
type verifier func(c claim, holds bool, format string, args ...any)

// witness sees every state of the cloud and every address that is published, and checks what a move promises of them.
type witness struct {
	verify verifier

	mu       sync.Mutex
	cloud    []rig.Balancer
	services map[string]*testimony
}

// testimony is about one Service. It names balancers by their ids.
type testimony struct {
	current string
	// published has all that were in the status and are not gone yet, and retired all that the user has ever retired.
	published, retired []string
}

func newWitness(r *rig.Rig, verify verifier) *witness {
	w := &witness{verify: verify, cloud: rig.Balancers(r.Cloud.Snapshot()), services: map[string]*testimony{}}
	r.Cloud.OnChange(w.seeCloud)
	r.InterceptPatches(func(patch rig.Patch) error {
		service, err := patch()
		if err == nil {
			w.seeService(service)
		}
		return err
	})
	return w
}

// follow begins to watch a Service, and dismiss ends that when its user gives up its address.
func (w *witness) follow(name string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.services[name] = &testimony{}
}

func (w *witness) dismiss(name string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.services, name)
}

// retire is the edit that retires a balancer.
func (w *witness) retire(name, id string) rig.Edit {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.services[name].retired = append(w.services[name].retired, id)
	return rig.Annotate(rig.Retire, id)
}

func (w *witness) wasPublished(name, id string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.services[name] != nil && slices.Contains(w.services[name].published, id)
}

func (w *witness) wasRetired(name, id string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.services[name] != nil && slices.Contains(w.services[name].retired, id)
}

func (w *witness) seeService(service *v1.Service) {
	w.mu.Lock()
	defer w.mu.Unlock()
	seen := w.services[service.Name]
	ingress := append(slices.Clone(service.Status.LoadBalancer.Ingress), v1.LoadBalancerIngress{})[0]
	address := cmp.Or(ingress.Hostname, ingress.IP)
	if seen == nil || address == "" && seen.current == "" {
		return
	}
	id := rig.Find(w.cloud, func(b rig.Balancer) bool { return b.Address == address }).ID
	w.verify(publishedExists, id != "" && address != "", "%s has the address %q", service.Name, address)
	seen.current = id
	if !slices.Contains(seen.published, id) {
		seen.published = append(seen.published, id)
	}
	// A reused balancer stays when it is released, and a later move may come back to it.
	kept := []string{id, service.Labels[rig.BalancerLabel], service.Labels[rig.NewBalancerLabel]}
	seen.published = slices.DeleteFunc(seen.published, func(other string) bool {
		return slices.Contains(seen.retired, other) && !slices.Contains(kept, other) && len(service.Finalizers) == 1
	})
}

func (w *witness) seeCloud(s sim.Snapshot) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.cloud = rig.Balancers(s)
	for name, seen := range w.services {
		for _, id := range seen.published {
			exists := slices.ContainsFunc(w.cloud, func(b rig.Balancer) bool { return b.ID == id })
			switch {
			case id == seen.current:
				w.verify(publishedExists, exists, "%s has the address of %s", name, id)
			case !slices.Contains(seen.retired, id):
				w.verify(publishedAwaitsRetirement, exists, "%s of %s", id, name)
			}
		}
	}
}
