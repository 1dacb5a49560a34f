package nlb

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/wire"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/driver"
)

const (
	// maxMisses is how often the cloud may not know a job before the wait for it ends.
	maxMisses = 5
	// denialMemory is how long it takes to notice that a permission has been granted.
	denialMemory = 10 * time.Minute
	// drainPatience is how long a removal from a draining group is waited for. A job that takes longer is waiting for
	// connections to end, and the rest of the owner must not wait with it.
	drainPatience = 30 * time.Second
)

// waitMode says how a write waits for its job.
type waitMode int

const (
	// waitLocked keeps the resource locked, as it takes no other write until the job ends.
	waitLocked waitMode = iota
	// waitUnlocked lets jobs on one instance overlap.
	waitUnlocked
	// waitInterruptible is for jobs that can take minutes, which urgent work must not wait for.
	waitInterruptible
)

// created is what a write can answer.
type created struct {
	JobID      string `json:"JobId"`
	GroupID    string `json:"ServerGroupId"`
	ListenerID string `json:"ListenerId"`
}

// write makes a call with a token of its own, and waits until its job has succeeded.
func (w writer) write(ctx context.Context, action openapi.Action, resource string, params openapi.Params, mode waitMode) (created, error) {
	var reply created
	params["ClientToken"] = openapi.NewToken()
	await := func(ctx context.Context) error { return w.awaitJob(ctx, action, reply.JobID) }
	if w.drains {
		await = func(ctx context.Context) error { return w.awaitRemoval(ctx, reply.JobID) }
	}
	call := openapi.Call{Action: action, Resource: resource, Idempotent: true}
	if mode == waitLocked {
		call.Settle = await
	}
	err := w.api.RPC(ctx, call, params, &reply)
	if err != nil || mode == waitLocked {
		return reply, err
	}
	if mode == waitUnlocked {
		ctx = context.WithoutCancel(ctx)
	}
	if err := await(ctx); err != nil {
		return reply, fmt.Errorf("%w: %w", driver.ErrUnsettled, err)
	}
	return reply, nil
}

var errDraining = errors.New("the removal is waiting for connections to end")

// awaitRemoval waits until a removal from a draining group has succeeded, or has run for long enough to be in force.
func (d *Driver) awaitRemoval(ctx context.Context, id string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, drainPatience, errDraining)
	defer cancel()
	err := d.awaitJob(ctx, RemoveMembers, id)
	if errors.Is(context.Cause(ctx), errDraining) && !errors.Is(err, driver.ErrJobFailed) {
		return nil
	}
	return err
}

// awaitJob waits until a job has succeeded.
func (d *Driver) awaitJob(ctx context.Context, action openapi.Action, id string) error {
	if id == "" {
		return nil
	}
	job := &jobWatch{Driver: d, id: id}
	return d.pace.poll(ctx, action, func(ctx context.Context) (bool, error) {
		status, err := job.status(ctx)
		if status == "Failed" {
			return false, fmt.Errorf("the job %s of %s %w", id, action, driver.ErrJobFailed)
		}
		return status == "Succeeded", err
	})
}

// jobWatch follows one job. One list serves twenty jobs, but it may leave a job out, fail for another's sake,
// or be denied to an older role. The job is then asked about by itself.
type jobWatch struct {
	*Driver
	id string
	// alone is set once only GetJobStatus has known the job.
	alone bool
	// misses counts how often the cloud did not know the job.
	misses int
}

// status is empty while the cloud does not know the job yet.
func (j *jobWatch) status(ctx context.Context) (string, error) {
	var listErr error
	if !j.alone && !j.listDenial.recent() {
		var status string
		status, listErr = get(ctx, j.jobs, j.id)
		switch {
		case openapi.IsPermission(listErr):
			j.listDenial.note()
		case status != "", listErr != nil && !openapi.IsNotFound(listErr):
			return status, listErr
		}
	}
	var reply struct{ Status string }
	err := j.api.RPC(ctx, openapi.Call{Action: GetJob}, openapi.Params{"JobId": j.id}, &reply)
	j.alone = err == nil
	listServes := !j.listDenial.recent()
	switch {
	case openapi.IsPermission(err) && listServes:
		return "", nil // The list may still come to show it.
	case openapi.IsNotFound(err) && j.misses < maxMisses:
		j.misses++
		return "", nil
	case openapi.IsNotFound(err):
		// This must not pass for the resource of the write being gone.
		return "", fmt.Errorf("the cloud does not know the job %s", j.id)
	}
	return reply.Status, err
}

func (d *Driver) jobStatuses(ctx context.Context, ids []string) (map[string]string, error) {
	var reply struct {
		Jobs []struct {
			ID     string `json:"Id"`
			Status string
		}
	}
	err := d.api.RPC(ctx, openapi.Call{Action: ListJobs}, wire.WithList(openapi.Params{}, "JobIds", ids...), &reply)
	statuses := map[string]string{}
	for _, job := range reply.Jobs {
		statuses[job.ID] = job.Status
	}
	return statuses, err
}

// denial remembers for a while that a permission is missing, which spares calls that would be refused.
type denial struct{ at atomic.Pointer[time.Time] }

func (d *denial) note() { d.at.Store(new(time.Now())) }

func (d *denial) recent() bool {
	at := d.at.Load()
	return at != nil && time.Since(*at) < denialMemory
}
