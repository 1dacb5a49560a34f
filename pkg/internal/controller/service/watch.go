package service

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/client-go/tools/cache"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/controller/queue"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/kubeview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/nodeinfo"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/podinfo"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/standin"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/endpoints"
)

// watch turns changes into jobs. Of what exists at the start only Services count: the first sync of each sees the rest.
func (c *Controller) watch() error {
	add := func(informer cache.SharedIndexInformer, handler cache.ResourceEventHandler) error {
		if informer == nil {
			return nil
		}
		_, err := informer.AddEventHandlerWithResyncPeriod(handler, 0)
		return err
	}
	services, err := c.View.Services.AddEventHandlerWithResyncPeriod(kubeview.Handler(true, c.serviceChanged), 0)
	if err != nil {
		return err
	}
	c.servicesSeen = services.HasSynced
	return errors.Join(
		add(c.View.Slices, kubeview.Handler(false, c.sliceChanged)),
		add(c.View.NodeCache, kubeview.Handler(false, c.nodeChanged)),
		add(c.View.PodCache, kubeview.Handler(false, c.podChanged)),
		add(c.View.Namespaces, kubeview.Handler(true, c.namespaceChanged)),
		add(c.View.Secrets, kubeview.Handler(true, c.secretChanged)), // The permission to list them may come late.
	)
}

func (c *Controller) serviceChanged(old, current *v1.Service) {
	name := cache.MetaObjectToName(cmp.Or(current, old))
	c.mu.Lock()
	_, known := c.tracked[name]
	ours := current != nil && (c.selection(current).Ours() || c.abandoned(current))
	// The cache runs ahead of this handler, so a sync may have seen the Service go and stopped tracking it.
	went := old != nil && (current == nil || current.UID != old.UID) && (known || c.selection(old).Ours())
	if (ours || went) && !known {
		c.tracked[name] = &tracked{turn: make(chan struct{}, 1)}
	}
	if t := c.tracked[name]; t != nil && old != nil && current != nil && old.Spec.Type != current.Spec.Type {
		t.lastBalanced = old
	}
	renamed := known && old != nil && current != nil && onlyRenamed(old, current)
	if renamed {
		c.tracked[name].renamedFrom = append(c.tracked[name].renamedFrom, old)
	}
	if went {
		c.tracked[name].gone = append(c.tracked[name].gone, old)
	}
	c.mu.Unlock()
	if renamed && !c.Balancers.WarnsOfNames() {
		c.queue.Add(name, queue.Members, openapi.PriorityConfig)
		return
	}
	c.passOnPlace(old, current)
	if went || known && old != nil && (applied.Edited(old, current) || !slices.Equal(applied.InstancesOf(old), applied.InstancesOf(current))) {
		c.wakeNeighbours(name, applied.InstancesOf(old)...)
	}
	switch {
	case !ours && !known && !went:
		if old == nil {
			c.announceUnserved(current)
		}
	case old == nil && applied.HashMatches(current):
		c.queue.Add(name, queue.Full, openapi.PriorityAudit)
	case old == nil || current == nil || !known:
		c.queue.Urge(name, queue.Full, openapi.PriorityConfig)
	case applied.Edited(old, current):
		c.announceEdit(old, current)
		if lostAnyMarks(old, current) {
			c.hurryMarks(name)
		}
		c.queue.Urge(name, queue.Full, openapi.PriorityConfig)
		// A pause also holds the writes that a running sync has not sent yet.
		if key := annotation.Of(annotation.Paused); old.Annotations[key] != current.Annotations[key] {
			c.queue.Restart(name)
		}
	case lostAnyMarks(old, current):
		c.marksRemoved(current)
	}
}

func (c *Controller) podsChanged(name cache.ObjectName) {
	c.mu.Lock()
	t, ours := c.tracked[name]
	onlyNodes := ours && t.feedsOn() == endpoints.ClusterMode
	c.mu.Unlock()
	if ours && (!onlyNodes || c.View.HasVirtualNodes()) {
		c.queue.Urge(name, queue.Members, openapi.PriorityUrgent)
	}
	for _, standIn := range c.View.GatewaysNaming(name) {
		c.Rerouted(cache.MetaObjectToName(standIn), false)
	}
}

func (c *Controller) sliceChanged(old, current *discoveryv1.EndpointSlice) {
	if old != nil && current != nil {
		if kubeview.ServiceOf(old) != kubeview.ServiceOf(current) {
			c.podsChanged(kubeview.ServiceOf(old))
		} else if equality.Semantic.DeepEqual(old.Ports, current.Ports) &&
			slices.EqualFunc(old.Endpoints, current.Endpoints, sameEndpoint) {
			return
		}
	}
	c.podsChanged(kubeview.ServiceOf(cmp.Or(current, old)))
}

func sameEndpoint(a, b discoveryv1.Endpoint) bool {
	return slices.Equal(a.Addresses, b.Addresses) && same(a.NodeName, b.NodeName) && same(a.TargetRef, b.TargetRef) &&
		same(a.Conditions.Ready, b.Conditions.Ready) && same(a.Conditions.Serving, b.Conditions.Serving) &&
		same(a.Conditions.Terminating, b.Conditions.Terminating)
}

func same[T comparable](a, b *T) bool { return a == b || a != nil && b != nil && *a == *b }

// podChanged covers what does not show in an EndpointSlice: containers that are ready behind a gate, and holds by OpenKruise.
func (c *Controller) podChanged(old, current *v1.Pod) {
	pod := cmp.Or(current, old)
	old, current = cmp.Or(old, &v1.Pod{}), cmp.Or(current, &v1.Pod{})
	readinessMatters := len(current.Spec.ReadinessGates) > 0 || podinfo.Withheld(current)
	readinessChanged := podinfo.ContainersReady(old) != podinfo.ContainersReady(current)
	if podinfo.Withheld(old) != podinfo.Withheld(current) || readinessMatters && readinessChanged {
		for _, service := range c.View.Selecting(pod) {
			c.podsChanged(cache.MetaObjectToName(service))
		}
	}
}

// nodeChanged syncs exactly the Services whose choice of backends the change can affect.
func (c *Controller) nodeChanged(old, current *v1.Node) {
	var before, after nodeinfo.Facts
	if old != nil {
		before = nodeinfo.FactsOf(old)
	}
	if current != nil {
		after = nodeinfo.FactsOf(current)
	}
	if old != nil && current != nil && before == after && maps.Equal(old.Labels, current.Labels) {
		return
	}
	priorities := map[cache.ObjectName]openapi.Priority{}
	c.names(func(name cache.ObjectName, t *tracked) bool {
		was, is := old != nil && t.nodes.Admits(old, before), current != nil && t.nodes.Admits(current, after)
		differs := before.InstanceID != after.InstanceID || before.IP != after.IP || before.Leaving != after.Leaving ||
			before.NotReady != after.NotReady
		switch {
		case t.feedsOn() == endpoints.PodMode:
			// Whether a pod that is not ready may still serve depends on its node.
			if before.NotReady != after.NotReady && old != nil || before.Stopped != after.Stopped {
				priorities[name] = openapi.PriorityNodeRemoval
			}
		case was && (!is || after.Leaving && !before.Leaving || after.NotReady && !before.NotReady):
			priorities[name] = openapi.PriorityNodeRemoval
		case is && (!was || differs) || before.Virtual != after.Virtual || t.feedsOn() == "":
			priorities[name] = openapi.PriorityNodeAddition
		}
		return false
	})
	for name, priority := range priorities {
		c.queue.Urge(name, queue.Members, priority)
	}
}

func (c *Controller) secretChanged(old, current *v1.Secret) {
	secret := cmp.Or(current, old)
	if old != nil && current != nil && equality.Semantic.DeepEqual(old.Data, current.Data) {
		return
	}
	priorities := map[cache.ObjectName]openapi.Priority{}
	c.names(func(name cache.ObjectName, t *tracked) bool {
		if name.Namespace != secret.Namespace || standin.IsName(name) {
			return false
		}
		service := c.View.Service(name)
		namesOne := service != nil && service.Annotations[annotation.Of(annotation.TLSSecret)] != ""
		switch unsynced := t.feedsOn() == ""; {
		case slices.Contains(setting.Items(t.secret), secret.Name) || unsynced && namesOne:
			priorities[name] = openapi.PriorityConfig
		case unsynced:
			// A policy may give it the Secret. At a start that holds for every Service, whose audit must not become urgent.
			priorities[name] = openapi.PriorityAudit
		}
		return false
	})
	for name, priority := range priorities {
		c.queue.Add(name, queue.Full, priority)
	}
}
