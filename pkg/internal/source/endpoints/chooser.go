// Package endpoints chooses the backends of a Service's ports from its EndpointSlices and the nodes. It does no I/O.
package endpoints

import (
	"slices"
	"sync"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/nodeinfo"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
)

// Mode says what the backends are.
type Mode string

// The modes. In the first two, pods on virtual nodes are backends beside the nodes.
const (
	ClusterMode Mode = "Cluster"
	LocalMode   Mode = "Local"
	PodMode     Mode = "ENI"
	// RoutedMode is that of a Gateway, each of whose Services has one of the others.
	RoutedMode Mode = "Routed"
)

// Cluster is a view of nodes and pods. What it returns is only read.
type Cluster interface {
	Nodes() []*v1.Node
	// NodesAt lists the nodes with an instance id or internal IPv4 address.
	NodesAt(idOrAddress string) []*v1.Node
	// Node and Pod return nil for what does not exist.
	Node(name string) *v1.Node
	Pod(namespace, name string) *v1.Pod
	HasVirtualNodes() bool
}

// Choice is what decides the backends of one Service.
type Choice struct {
	Service *v1.Service
	Slices  []*discoveryv1.EndpointSlice
	Cluster Cluster
	Mode    Mode
	// IPv4 and IPv6 are the families of pods' addresses to use.
	IPv4, IPv6 bool
	Nodes      nodeinfo.Filter
	// SlicesDecidePorts is asked if a slice lists another port than the Service's target port.
	SlicesDecidePorts func() bool
	// Share is the weight of all backends together. If it is nil, each has the weight Each, but a node under Local that of its pods.
	Share *int
	Each  int
	// Problems gets those of the backends.
	Problems *problem.List
}

// Chooser fills backend sets.
type Chooser struct {
	Choice
	facts map[string]nodeinfo.Facts
	// nodes lists the admitted nodes as backends without port and weight: those that are ready, and the others.
	nodes func() (ready, stranded []model.Backend)
}

// NewChooser reads nothing until it is asked.
func NewChooser(choice Choice) *Chooser {
	c := &Chooser{Choice: choice}
	c.nodes = sync.OnceValues(func() (ready, stranded []model.Backend) { return c.admit(c.Cluster.Nodes()) })
	return c
}

// Backends returns what the engine needs beside the sets.
func (c *Chooser) Backends() model.Backends {
	return model.Backends{IsLive: c.liveness(), IsFreed: c.freed(), ChangedAt: c.changedAt()}
}

// Fill gives a set the backends of a port, and the port that they are reached on.
func (c *Chooser) Fill(set *model.BackendSet, port v1.ServicePort) {
	// The chooser lives as long as the balancer, through IsLive, so it keeps no facts.
	c.facts = map[string]nodeinfo.Facts{}
	defer func() { c.facts = nil }()
	var backends, stranded []model.Backend
	var serving, unfit []endpoint
	if c.Mode != ClusterMode || c.Cluster.HasVirtualNodes() {
		serving, unfit = c.endpoints(port)
	}
	set.BackendPort = port.NodePort
	switch c.Mode {
	case PodMode:
		backends = c.podBackends(serving)
		stranded = c.strandedPods(unfit)
		set.BackendPort = port.TargetPort.IntVal
		if len(backends) > 0 {
			set.BackendPort = backends[0].Port
		}
	case ClusterMode:
		ready, notReady := c.nodes()
		_, virtual := c.byNode(serving)
		_, unfitVirtual := c.byNode(unfit)
		backends = slices.Concat(ready, c.podBackends(virtual))
		stranded = slices.Concat(notReady, c.strandedPods(unfitVirtual))
	case LocalMode:
		backends, stranded = c.localBackends(serving, unfit)
		set.FollowsPods = true
	}
	for _, list := range [][]model.Backend{backends, stranded} {
		for i := range list {
			backend := &list[i]
			backend.Description = set.Name
			if backend.InstanceID != "" {
				backend.Port = port.NodePort
			} else if set.AnyPort {
				backend.Port = 0
			}
		}
	}
	set.Backends = Distinct(backends)
	set.Stranded = Distinct(stranded)
	c.weigh(set)
	if set.Serves() {
		return
	}
	why := "no pod is ready"
	if c.Mode == ClusterMode || c.Mode == LocalMode && len(serving) > 0 {
		why = "no node is ready and passes the filters"
	}
	if slices.ContainsFunc(set.Stranded, func(backend model.Backend) bool { return !backend.NodeReady }) {
		why += "; those on nodes that are not ready stay meanwhile"
	}
	c.Problems.Add(problem.Degrades, problem.NoBackends, "", "port %d has no backends, as %s", port.Port, why)
}

// weigh turns the backends' counts of pods into weights from 0 to 100.
func (c *Chooser) weigh(set *model.BackendSet) {
	total, most := 0, 0
	for _, backend := range set.Backends {
		if !backend.Draining {
			total += backend.Weight
			most = max(most, backend.Weight)
		}
	}
	for i := range set.Backends {
		switch backend := &set.Backends[i]; {
		case backend.Draining || c.Share != nil && *c.Share == 0:
			backend.Weight = 0
		case c.Share != nil:
			backend.Weight = max(1, *c.Share*backend.Weight/total)
		case c.Mode != LocalMode:
			backend.Weight = c.Each
		case most > 100:
			backend.Weight = max(1, 100*backend.Weight/most)
		}
	}
	for i := range set.Stranded {
		set.Stranded[i].Weight = c.Each
	}
}
