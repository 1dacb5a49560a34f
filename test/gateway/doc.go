// Package gateway holds the controller to the conformance suite of Gateway API, and has tests of our own where that
// suite needs what an NLB lacks. Run it with "make test-gateway". docs/gateway-conformance.md has the result.
//
// It is a module of its own, so that the suite's dependencies stay out of the product's.
package gateway
