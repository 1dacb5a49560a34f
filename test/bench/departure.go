package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
	"github.com/alicloud-ccm/alicloud-ccm/test/world"
)

// departure is a pod that has left its app, and must leave the groups of some ports.
type departure struct {
	app   *app
	ip    string
	ports []int
}

// drop takes an app's first pod out of its slice. The newcomers enter by the same write.
func (t *trial) drop(a *app, newcomers ...pod) departure {
	d := departure{app: a, ip: a.pods[0].ip}
	for _, port := range a.Spec.Ports {
		d.ports = append(d.ports, int(port.Port))
	}
	t.setPods(a, slices.Concat(a.pods[1:], newcomers))
	return d
}

// terminate is drop for a pod that goes on serving. No kubelet runs, so it stays terminating.
func (t *trial) terminate(a *app, newcomers ...pod) departure {
	t.Must(t.Client.CoreV1().Pods(namespace).Delete(t.Context(), a.pods[0].name, metav1.DeleteOptions{}))
	a.terminating = append(a.terminating, a.pods[0])
	return t.drop(a, newcomers...)
}

// isOut passes once the pod gets no new connection on any of the ports, while other pods do.
func (t *trial) isOut(d departure) error {
	for _, port := range d.ports {
		listener, group, err := t.groupOf(d.app, port)
		if err != nil {
			return err
		}
		if in := receivers(listener, group); len(in) == 0 || slices.Contains(in, d.ip) {
			return fmt.Errorf("%s must lose %s, and its port %d sends to %v", d.app.Name, d.ip, port, in)
		}
	}
	return nil
}

func (t *trial) groupOf(a *app, port int) (sim.Listener, sim.ServerGroup, error) {
	service, err := t.services.Get(a.Name)
	if err != nil {
		return sim.Listener{}, sim.ServerGroup{}, err
	}
	listeners, group := t.balancerAt(world.Address(service))
	i := slices.IndexFunc(listeners, func(l sim.Listener) bool { return l.Port == port })
	if i < 0 {
		return sim.Listener{}, sim.ServerGroup{}, fmt.Errorf("%s has no listener on port %d", a.Name, port)
	}
	return listeners[i], group(listeners[i].GroupID), nil
}

// receivers lists the addresses that get new connections. Round robin pays no heed to weights.
func receivers(listener sim.Listener, group sim.ServerGroup) (ips []string) {
	roundRobin := strings.EqualFold(cmp.Or(listener.Attributes["Scheduler"], group.Attributes["Scheduler"]), "rr")
	for _, backend := range group.Backends {
		if backend.Weight > 0 || roundRobin {
			ips = append(ips, backend.IP)
		}
	}
	return ips
}
