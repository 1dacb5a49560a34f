// Package alibaba names the kinds of load balancer that Alibaba Cloud sells.
// The packages below it talk to the cloud, one for each product.
package alibaba

// Kind is a load balancer product.
type Kind string

// The kinds.
const (
	CLB Kind = "CLB"
	NLB Kind = "NLB"
)
