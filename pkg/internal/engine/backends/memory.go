// Package backends is what the engine knows of backend sets beyond the cloud's state: where pods' addresses are,
// how long members have served or been stranded, which the cloud refuses, and how much room its quota has.
package backends

import (
	"hash/maphash"
	"slices"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
)

// Timing has the waits that concern backends.
type Timing struct {
	// Lag is how long reads may not show a write.
	Lag time.Duration
	// Recheck is the time until a backend that could not be registered is first tried again.
	Recheck time.Duration
	// Grace is how long a backend stays after its node has stopped being ready.
	Grace time.Duration
}

// Memory is that of one balancer. All of it can be lost. It is not safe for concurrent use.
type Memory struct {
	traits model.Traits
	timing Timing

	// interfaces is replaced, never changed. lookups has the pods of each lookup that is under way.
	interfaces interfaces
	lookups    [][]Pod
	// lookedUpAsOf is the backends' ChangedAt at the start of the last lookup that left no pod out.
	lookedUpAsOf time.Time
	refusals     map[model.Target]refusal
	// outages holds the members whose nodes are not ready, and raised when members began to get traffic.
	outages map[model.Target]outage
	raised  map[model.Slot]time.Time
	quota   quota
	// leaving holds since when members have been on their way out, and gaveWay who has had to wait for each group's last write.
	leaving map[model.Slot]time.Time
	gaveWay map[string]party
	// digest stands for the backends of the last plan. changes has the times of the last two that differed, the later first.
	digest  uint64
	changes [2]time.Time
}

// NewMemory returns a memory that knows nothing.
func NewMemory(traits model.Traits, timing Timing) *Memory {
	return &Memory{traits: traits, timing: timing,
		refusals: map[model.Target]refusal{}, raised: map[model.Slot]time.Time{},
		gaveWay: map[string]party{}}
}

// Located returns a copy of a balancer whose pods have their interfaces. Its backends may be changed.
func (m *Memory) Located(d *model.Balancer) *model.Balancer { return m.interfaces.locate(d) }

// Digest stands for the backends that are asked for, without what the engine has filled in.
func Digest(seed maphash.Seed, d *model.Balancer) uint64 {
	var hash maphash.Hash
	hash.SetSeed(seed)
	for _, set := range d.Sets {
		for _, backend := range slices.Concat(set.Backends, set.Stranded) {
			backend.InterfaceID, backend.Overdue, backend.Spare = "", false, false
			maphash.WriteComparable(&hash, backend)
		}
	}
	return hash.Sum64()
}

// Seen takes the digest of the backends that a plan is made for.
func (m *Memory) Seen(digest uint64) {
	if digest != m.digest {
		m.digest = digest
		m.changes = [2]time.Time{time.Now(), m.changes[0]}
	}
}

// KeepChanging reports whether the backends have changed more than once in the last seconds.
func (m *Memory) KeepChanging() bool {
	const lately = 5 * time.Second
	return time.Since(m.changes[1]) < lately
}

// Sooner returns the shorter of two waits, of which 0 means none.
func Sooner(a, b time.Duration) time.Duration {
	if a == 0 || b == 0 {
		return a + b
	}
	return min(a, b)
}
