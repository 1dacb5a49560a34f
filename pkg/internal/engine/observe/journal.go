package observe

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
)

// ReadLag is how long the cloud's reads are assumed to go on showing what was there before a write. No source gives a figure.
const ReadLag = 40 * time.Second

// write is an operation that has succeeded, with all that it takes to note it again.
type write struct {
	op.Op
	result op.Result
	// owner is a default name. instanceID is empty if there was no instance yet.
	owner, instanceID string
	at                time.Time
	// serial orders the writes.
	serial int
}

// Journal holds the writes that reads may not show yet. Each read is brought up to date with them,
// so that no plan repeats a write, or misses one that must be taken back. It is safe for concurrent use.
type Journal struct {
	lag time.Duration

	mu sync.Mutex
	// writes are filed under their owner's default name and, for its neighbours, under a reused instance's id.
	writes   map[string][]write
	serial   int
	prunedAt time.Time
}

// NewJournal returns a journal for reads that may be behind by up to lag.
func NewJournal(lag time.Duration) *Journal { return &Journal{lag: lag, writes: map[string][]write{}} }

// change replaces each list of writes that concerns a balancer.
func (j *Journal) change(d *model.Balancer, changed func([]write) []write) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.prune()
	j.serial++
	for _, key := range lists.Missing([]string{d.Owner.DefaultName, d.ReuseID}, []string{""}) {
		j.writes[key] = changed(j.writes[key])
	}
}

func (j *Journal) add(d *model.Balancer, done op.Op, result op.Result, instanceID string) {
	if upload, ok := done.(*op.UploadCertificate); ok {
		// The key is not kept.
		done = &op.UploadCertificate{Name: upload.Name, KeyPair: &model.KeyPair{Expires: upload.KeyPair.Expires}}
	}
	j.change(d, func(writes []write) []write {
		return append(writes,
			write{Op: done, result: result, owner: d.Owner.DefaultName, instanceID: instanceID, at: time.Now(), serial: j.serial})
	})
}

// prune drops old writes now and then. It keeps them for longer than the lag, since a read may have begun long ago.
func (j *Journal) prune() {
	if time.Since(j.prunedAt) < j.lag {
		return
	}
	j.prunedAt = time.Now()
	for key, writes := range j.writes {
		j.writes[key] = lists.Without(writes, func(w write) bool { return time.Since(w.at) > 3*j.lag })
	}
	maps.DeleteFunc(j.writes, func(_ string, writes []write) bool { return len(writes) == 0 })
}

// forgetMembers drops what is known of some members, once a later write has put it in doubt.
func (j *Journal) forgetMembers(d *model.Balancer, groupID string, members []model.Member) {
	doubtful := func(m model.Member) bool { return model.Group{Members: members}.Has(m.Target) }
	j.change(d, func(writes []write) []write {
		for i, w := range writes {
			switch o := w.Op.(type) {
			case *op.WriteMembers:
				if o.Group.ID == groupID {
					writes[i].Op = o.For(lists.Without(o.Members, doubtful))
				}
			case *op.CreateGroup:
				if w.result.ID == groupID {
					writes[i].Op = &op.CreateGroup{Group: o.Group, Members: lists.Without(o.Members, doubtful)}
				}
			}
		}
		return writes
	})
}

// forgetDeletion drops the deletion of a listener, once another may stand in its place.
func (j *Journal) forgetDeletion(d *model.Balancer, port model.Port) {
	j.change(d, func(writes []write) []write {
		return lists.Without(writes, func(w write) bool { return w.Verb() == op.VerbDeleteListener && op.ListenerOf(w.Op).Port == port })
	})
}

// unseenAt lists, oldest first, the writes of an owner and its neighbours that a read from a time may have missed.
func (j *Journal) unseenAt(d *model.Balancer, readAt time.Time) []write {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.prune()
	writes := slices.Concat(j.writes[d.Owner.DefaultName], j.writes[d.ReuseID])
	writes = slices.DeleteFunc(writes, func(w write) bool { return !readAt.Before(w.at.Add(j.lag)) })
	slices.SortFunc(writes, func(a, b write) int { return cmp.Compare(a.serial, b.serial) })
	return slices.CompactFunc(writes, func(a, b write) bool { return a.serial == b.serial })
}

// replay notes writes in what was read, and reports whether the read differed. It then
// was behind, or someone has undone a write. Only a read after the lag can tell which.
func replay(writes []write, traits model.Traits, d *model.Balancer, observed *model.Observed) (differed bool) {
	if len(writes) == 0 {
		return false
	}
	read := observed.Clone()
	for _, w := range writes {
		if w.concerns(traits, d, observed) {
			w.Note(observed, traits, w.result)
		}
		instance := observed.Instance
		if w.Verb() == op.VerbCreateFirewall && d.Reused() && instance != nil && instance.FirewallOwners[w.result.ID] == "" {
			instance.FirewallOwners = op.Retag{Tags: map[string]string{w.result.ID: w.owner}}.Applied(instance.FirewallOwners)
		}
	}
	return !reflect.DeepEqual(read, observed)
}

// concerns reports whether a read for an owner would show the write.
func (w write) concerns(traits model.Traits, d *model.Balancer, observed *model.Observed) bool {
	own := w.owner == d.Owner.DefaultName
	sameInstance := observed.Instance != nil && observed.Instance.ID == w.instanceID
	switch w.Op.(type) {
	case *op.CreateInstance:
		return own && !d.Reused() && observed.Instance == nil
	case *op.AwaitInstance:
		return sameInstance && observed.Instance.Provisioning
	case *op.CreateGroup:
		return traits.StandaloneGroups && own || !traits.StandaloneGroups && sameInstance
	case *op.DeleteGroup, *op.UpdateGroup, *op.TagGroup, *op.WriteMembers:
		return true
	case *op.CreateFirewall, *op.WriteSources, *op.DeleteFirewall, *op.UploadCertificate, *op.DeleteCertificate:
		return own
	}
	return sameInstance
}
