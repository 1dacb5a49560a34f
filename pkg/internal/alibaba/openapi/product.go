package openapi

import (
	"cmp"
	"slices"
)

// Product is all that the client knows about one of the cloud's APIs. Each product's package declares its own.
type Product struct {
	// Name starts each of the product's actions, and labels its metrics.
	Name    string
	Version string
	// RAMName starts the product's permissions, if Name does not.
	RAMName string

	// EndpointVariable is the environment variable that replaces Host.
	EndpointVariable string
	Host             HostRule
	// Home is set for a product that few regions offer. It picks the one of those that serves a region.
	Home func(region string) string
	// NoRegionID says that no action takes the parameter RegionId.
	NoRegionID bool
	// Optional says that the controller is healthy without the product.
	Optional bool
	// InBody reports whether a parameter goes into a form body. Without it, all go into the query.
	InBody func(action Action, param string) bool

	// Actions lists every action that is called. The RAM policy is made from it.
	Actions []Action
	// ReadRate and WriteRate are the vendor's limits for each action, in one account and region.
	ReadRate, WriteRate Rate
	// Details has an entry for each action that differs from the rest.
	Details map[Action]Detail
}

// Detail says how one action differs from the others of its product.
type Detail struct {
	// Rate is the action's own limit.
	Rate Rate
	// Result names the field without which an answer is worthless.
	Result string
	// Uncounted says that the answer's TotalCount does not tell how many items it must list.
	Uncounted bool
	// NoRegionID says that the action does not take the parameter RegionId.
	NoRegionID bool
}

// Action returns the product's action of that name.
func (p Product) Action(name string) Action { return Action(p.Name + ":" + name) }

// Permission is an action's name in a RAM policy.
func (p Product) Permission(a Action) string { return cmp.Or(p.RAMName, a.Product()) + ":" + a.Name() }

// Rate is the documented limit of an action. Where none is published, it is that of the product's similar actions.
func (p Product) Rate(a Action) Rate {
	if a.IsRead() {
		return cmp.Or(p.Details[a].Rate, p.ReadRate)
	}
	return cmp.Or(p.Details[a].Rate, p.WriteRate)
}

// Products is a list of products.
type Products []Product

// Names lists the products' names, in order.
func (all Products) Names() []string {
	var names []string
	for _, product := range all {
		names = append(names, product.Name)
	}
	return names
}

// Actions lists the actions of all the products.
func (all Products) Actions() []Action {
	var actions []Action
	for _, product := range all {
		actions = append(actions, product.Actions...)
	}
	return actions
}

// Permission is an action's name in a RAM policy.
func (all Products) Permission(a Action) string {
	for _, product := range all {
		if product.Name == a.Product() {
			return product.Permission(a)
		}
	}
	return string(a)
}

// HostRule gives a product's host in a region, on the Internet or inside a VPC. It is empty if the region has none.
type HostRule func(region string, public bool) string

// publicOnlyRegion has no endpoint inside a VPC.
const publicOnlyRegion = "cn-hangzhou-finance"

// RegionalHosts is the rule that most products follow. The central regions have no public host of their own,
// and share one. The vendor's API metadata and SDKs say which they are.
func RegionalHosts(name string, central ...string) HostRule {
	return func(region string, public bool) string {
		switch {
		case !public && region != publicOnlyRegion:
			return name + "-vpc." + region + ".aliyuncs.com"
		case slices.Contains(central, region):
			return name + ".aliyuncs.com"
		}
		return name + "." + region + ".aliyuncs.com"
	}
}
