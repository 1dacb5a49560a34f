package rig

import (
	"cmp"
	"testing/synctest"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/observe"
)

// ReadLag is how far the controller assumes that the cloud's reads may be behind.
const ReadLag = observe.ReadLag

// Eventually waits until a condition holds. It looks whenever all goroutines are blocked.
func (r *Rig) Eventually(what string, holds func() bool) {
	r.T.Helper()
	const limit, pause = time.Hour, 250 * time.Millisecond
	deadline := time.Now().Add(limit)
	for synctest.Wait(); !holds(); synctest.Wait() {
		if time.Now().After(deadline) {
			r.T.Fatalf("waited %s for %s", limit, what)
		}
		time.Sleep(pause)
	}
}

// Settle waits until the controller has seen every change and has no sync waiting or running. A retry may still be set.
func (r *Rig) Settle() {
	r.T.Helper()
	r.Eventually("the controller to settle", func() bool { return r.quiet(false) })
}

// Converge is Settle, and waits out retries too.
func (r *Rig) Converge() {
	r.T.Helper()
	r.Eventually("the controller to converge", func() bool { return r.quiet(true) })
}

func (r *Rig) quiet(noRetries bool) bool {
	if r.stop == nil || r.hurried || r.Crashed() {
		return true
	}
	unseen, writesBefore := r.countWrites()
	idle, retrying := r.Controller.Idle()
	if r.gateways != nil {
		written, failed := r.gateways.Idle()
		idle, retrying = idle && written, retrying || failed
	}
	if r.names != nil {
		published, failed := r.names.Idle()
		idle, retrying = idle && published, retrying || failed
	}
	_, writesAfter := r.countWrites()
	return unseen == 0 && writesAfter == writesBefore && idle && (!noRetries || !retrying)
}

// countWrites counts the writes to the cluster that the controller has yet to handle, and all of them.
func (r *Rig) countWrites() (unseen, total int) {
	for resource, seen := range r.seen {
		handled := int(seen.Load())
		written := r.store.written(resource)
		unseen += written - handled
		total += written
	}
	return unseen, total
}

// Retrying reports whether the controller has set a retry.
func (r *Rig) Retrying() bool {
	_, retrying := r.Controller.Idle()
	return retrying
}

// Hurry runs changes without waiting for the controller after each.
func (r *Rig) Hurry(changes func()) {
	r.hurried = true
	defer func() { r.hurried = false }()
	changes()
}

// Wait lets the clock run, and then lets the controller finish what it is doing.
func (r *Rig) Wait(duration time.Duration) {
	r.T.Helper()
	time.Sleep(duration)
	r.Settle()
}

// Rest outlasts lagging reads and the first retries. It starts no audit, which would hide what an edit left undone.
func (r *Rig) Rest() {
	r.T.Helper()
	r.Wait(cmp.Or(r.Options.Rest, time.Minute))
}

// OutlastLag lets the clock run until the controller trusts reads to show all that has been written.
func (r *Rig) OutlastLag() {
	r.T.Helper()
	if !r.hurried {
		r.Wait(ReadLag + time.Second)
	}
}

// CatchUp is OutlastLag on a cloud whose reads lag. On any other, no time passes.
func (r *Rig) CatchUp() {
	r.T.Helper()
	if r.Cloud.Answers().ReadLag > 0 {
		r.OutlastLag()
	}
}
