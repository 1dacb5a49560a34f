package sim

import (
	"cmp"
	"maps"
	"time"
)

const defaultJobTime = 30 * time.Millisecond

type job struct {
	id     string
	status string
	timer  *time.Timer
	done   chan struct{}
}

// startJob runs finish when the job time is over, with the Cloud locked, and tells it whether the job succeeded.
func (c *Cloud) startJob(r *request, finish func(succeeded bool)) *job {
	return c.startJobOf(r, cmp.Or(c.options.JobTime, defaultJobTime), finish)
}

func (c *Cloud) startJobOf(r *request, d time.Duration, finish func(succeeded bool)) *job {
	j := &job{id: newUUID(), status: "Processing", done: make(chan struct{})}
	fault := r.fault
	j.timer = time.AfterFunc(d, func() {
		defer close(j.done)
		defer c.edit()()
		j.status = "Succeeded"
		if fault.FailJob {
			j.status = "Failed"
		}
		c.unseen(fault.Invisible, func() { finish(!fault.FailJob) })
	})
	c.jobs[j.id] = j
	r.jobs = append(r.jobs, j)
	return j
}

// transition shows a passing status while a job runs. Then it restores the status and, on success, applies the change.
func (c *Cloud) transition(r *request, status *string, passing string, apply func()) object {
	before := *status
	*status = passing
	return object{"JobId": c.startJob(r, func(succeeded bool) {
		*status = before
		if succeeded {
			apply()
		}
	}).id}
}

// ExpireJobs forgets the finished jobs, and all client tokens and nonces, as the cloud does after a while.
func (c *Cloud) ExpireJobs() {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.jobs, func(_ string, j *job) bool { return j.status != "Processing" })
	clear(c.tokens)
	clear(c.nonces)
}

// Idle reports whether no job is running.
func (c *Cloud) Idle() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, j := range c.jobs {
		if j.status == "Processing" {
			return false
		}
	}
	return true
}
