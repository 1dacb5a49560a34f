package openapi

import (
	"context"
	"strconv"
)

// Priority orders calls that wait for the same budget or resource. Lower is more urgent.
type Priority int

// The priorities, most urgent first.
const (
	PriorityUrgent Priority = iota // pod changes and routes
	PriorityNodeRemoval
	PriorityNodeAddition
	PriorityConfig // the default
	PriorityAudit
)

// String is the priority's value in metric labels and logs.
func (p Priority) String() string {
	switch p {
	case PriorityUrgent:
		return "urgent"
	case PriorityNodeRemoval:
		return "node_removal"
	case PriorityNodeAddition:
		return "node_addition"
	case PriorityConfig:
		return "config"
	case PriorityAudit:
		return "audit"
	}
	return strconv.Itoa(int(p))
}

type priorityKey struct{}

// WithPriority gives every cloud call made under the returned context the priority p.
func WithPriority(ctx context.Context, p Priority) context.Context {
	return context.WithValue(ctx, priorityKey{}, p)
}

// PriorityOf returns the context's priority, or PriorityConfig if it has none.
func PriorityOf(ctx context.Context) Priority {
	if p, ok := ctx.Value(priorityKey{}).(Priority); ok {
		return p
	}
	return PriorityConfig
}
