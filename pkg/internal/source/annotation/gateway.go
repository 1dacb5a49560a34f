package annotation

import "github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"

// ServicesOnly is why a Gateway cannot have an annotation.
type ServicesOnly struct {
	Instead string
	// Blocks is set where ignoring the annotation would build another balancer than is meant.
	Blocks bool
}

// NotForGateways lists the annotations that only a Service can have.
func NotForGateways() map[setting.Key]ServicesOnly {
	const (
		ownNLB  = "each Gateway has an NLB of its own"
		onlyNLB = "a Gateway always has an NLB"
		weights = "the weights come from the backendRefs of the routes"
	)
	return map[setting.Key]ServicesOnly{
		ID:                     {ownNLB, true},
		VGroupPort:             {ownNLB, true},
		Reclaim:                {"only a Service can take an instance back", true},
		ProtocolPort:           {"give the listener the protocol TLS and the mode Terminate", true},
		TLSSecret:              {"name the Secrets in a listener's certificateRefs", true},
		ListenerPortRange:      {"a listener has one port", true},
		ForceOverrideListeners: {ownNLB, false},
		TypeKey:                {onlyNLB, false},
		KindKey:                {onlyNLB, false},
		MoveTo:                 {onlyNLB, false},
		Publish:                {onlyNLB, false},
		Retire:                 {onlyNLB, false},
		Adoption:               {"the official controller serves no Gateways", false},
		Weight:                 {weights, false},
		DefaultWeight:          {weights, false},
		IgnoreWeightUpdate:     {weights, false},
	}
}
