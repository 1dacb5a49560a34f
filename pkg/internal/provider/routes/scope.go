package routes

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// scope is what a pass must look at. A new node concerns no other, so most passes leave out the nodes that are in order.
type scope struct {
	// whole stands for every node, and for every route of the tables.
	whole bool
	// names are the nodes that have changed, or that the last pass left unfinished.
	names map[string]bool
}

// include puts a node into the scope of the next pass.
func (r *Routes) include(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.scope.names[name] = true
}

// includeAll makes the next pass a whole one.
func (r *Routes) includeAll() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.scope.whole = true
}

// takeScope returns the scope of a pass that begins. What changes from now on is left to the next.
func (r *Routes) takeScope() scope {
	r.mu.Lock()
	defer r.mu.Unlock()
	taken := r.scope
	r.scope = scope{names: map[string]bool{}}
	taken.whole = taken.whole || r.tables.failing() || !time.Now().Before(r.tables.next())
	return taken
}

// nodesIn returns the oldest node first, so that none waits for ever behind newer ones.
func (r *Routes) nodesIn(s scope) ([]*v1.Node, error) {
	var nodes []*v1.Node
	if s.whole {
		var err error
		nodes, err = r.options.Nodes.List(labels.Everything())
		if err != nil {
			return nil, fmt.Errorf("listing nodes: %w", err)
		}
	} else {
		for name := range s.names {
			// The cache fails only for a node that is gone, whose deletion brings a whole pass.
			if node, err := r.options.Nodes.Get(name); err == nil {
				nodes = append(nodes, node)
			}
		}
	}
	slices.SortFunc(nodes, func(a, b *v1.Node) int {
		if order := a.CreationTimestamp.Compare(b.CreationTimestamp.Time); order != 0 {
			return order
		}
		return strings.Compare(a.Name, b.Name)
	})
	return nodes, nil
}

// claimsOf can decide on a deletion only if it is given all nodes.
func (r *Routes) claimsOf(nodes []*v1.Node) claims {
	r.mu.Lock()
	departed := maps.Clone(r.departed)
	r.mu.Unlock()
	return newClaims(r.owner, nodes, departed)
}
