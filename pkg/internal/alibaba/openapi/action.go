package openapi

import (
	"crypto/rand"
	"strings"
)

// Action is a product and one of its operations, as in "slb:CreateLoadBalancer".
type Action string

// Product is the part before the colon.
func (a Action) Product() string {
	product, _, _ := strings.Cut(string(a), ":")
	return product
}

// Name is the part after the colon.
func (a Action) Name() string {
	_, name, _ := strings.Cut(string(a), ":")
	return name
}

// IsRead reports whether the action leaves the cloud unchanged.
func (a Action) IsRead() bool {
	name := a.Name()
	return strings.HasPrefix(name, "Describe") || strings.HasPrefix(name, "List") || strings.HasPrefix(name, "Get")
}

// NewToken returns a random client token. Keep it across the retries of one operation.
func NewToken() string { return rand.Text() }
