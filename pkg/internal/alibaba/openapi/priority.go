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

// Rank orders the calls of one priority. Lower is sooner, and the default is 0.
type Rank int

// RankFirst is ahead of the default.
const RankFirst Rank = -1

type ranked struct {
	priority Priority
	rank     Rank
}

// WithPriority gives every cloud call made under the returned context the priority p.
func WithPriority(ctx context.Context, p Priority) context.Context { return WithRank(ctx, p, 0) }

// WithRank is WithPriority with a rank.
func WithRank(ctx context.Context, p Priority, rank Rank) context.Context {
	return context.WithValue(ctx, priorityKey{}, ranked{p, rank})
}

func rankOf(ctx context.Context) Rank {
	r, _ := ctx.Value(priorityKey{}).(ranked)
	return r.rank
}

// PriorityOf returns the context's priority, or PriorityConfig if it has none.
func PriorityOf(ctx context.Context) Priority {
	if r, ok := ctx.Value(priorityKey{}).(ranked); ok {
		return r.priority
	}
	return PriorityConfig
}
