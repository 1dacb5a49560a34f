// Package alibaba names the kinds of load balancer that Alibaba Cloud sells.
// The packages below it talk to the cloud, one for each product.
package alibaba

import "strings"

// Kind is a load balancer product.
type Kind string

// The kinds.
const (
	CLB Kind = "CLB"
	NLB Kind = "NLB"
)

// Other is the kind that a balancer can move to.
func (k Kind) Other() Kind {
	if k == NLB {
		return CLB
	}
	return NLB
}

// Word is the kind as annotations spell it.
func (k Kind) Word() string { return strings.ToLower(string(k)) }

// KindOfID is the kind of an instance. It is empty for a text that is not the id of one.
func KindOfID(id string) Kind {
	switch {
	case strings.HasPrefix(id, "lb-"):
		return CLB
	case strings.HasPrefix(id, "nlb-"):
		return NLB
	}
	return ""
}
