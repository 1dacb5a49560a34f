package sim

import (
	"cmp"
	"maps"
	"strconv"
	"time"
)

const defaultJobTime = 30 * time.Millisecond

type job struct {
	id     string
	status string
	// unlisted is set if ListAsynJobs leaves the job out.
	unlisted bool
	timer    *time.Timer
	done     chan struct{}
}

// startJob runs finish when the job time is over, with the Cloud locked, and tells it whether the job succeeded.
func (c *Cloud) startJob(r *request, finish func(succeeded bool)) *job {
	return c.startJobOf(r, c.jobTime(r), finish)
}

func (c *Cloud) jobTime(r *request) time.Duration {
	return cmp.Or(r.fault.JobTime, c.options.JobTime, defaultJobTime)
}

func (c *Cloud) provisionTime(r *request) time.Duration {
	return cmp.Or(r.fault.JobTime, c.options.ProvisionTime, c.jobTime(r))
}

func (c *Cloud) startJobOf(r *request, d time.Duration, finish func(succeeded bool)) *job {
	j := &job{id: newUUID(), status: "Processing", done: make(chan struct{})}
	j.unlisted = r.answers.UnlistedJobs && len(c.jobs)%2 == 1
	fault, invisible := r.fault, r.invisible()
	j.timer = time.AfterFunc(d, func() {
		defer close(j.done)
		defer c.edit()()
		j.status = "Succeeded"
		if fault.FailJob {
			j.status = "Failed"
		}
		c.unseen(invisible, func() { finish(!fault.FailJob) })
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

func (c *Cloud) getJob(r *request) (object, error) {
	j := c.jobs[r.get("JobId")]
	if j == nil {
		return nil, notFound("ResourceNotFound.JobId", r.get("JobId"))
	}
	return object{"Status": j.status}, nil
}

func (c *Cloud) listJobs(r *request) (object, error) {
	jobs := []object{}
	for _, id := range r.list("JobIds") {
		switch j := c.jobs[id]; {
		case j == nil && r.answers.UnknownJobFailsList:
			return nil, notFound("ResourceNotFound.JobId", id)
		case j != nil && !j.unlisted:
			jobs = append(jobs, object{"Id": id, "Status": j.status})
		}
	}
	return object{"TotalCount": strconv.Itoa(len(jobs)), "Jobs": jobs}, nil
}

// holdForDrain makes the removal that the request has just started last until the group's drain timeout is over.
// The servers get no new connection from the usual time on. It returns the reply with the longer job.
func (c *Cloud) holdForDrain(r *request, g *ServerGroup, reply object) object {
	if !r.answers.DrainHoldsJob || g.Attributes["ConnectionDrainEnabled"] != "true" || r.fault.FailJob {
		return reply
	}
	c.drainingGroups[g.ID] = true
	takes := c.jobTime(r) + seconds(g.Attributes["ConnectionDrainTimeout"])
	reply["JobId"] = c.startJobOf(r, takes, func(bool) { delete(c.drainingGroups, g.ID) }).id
	return reply
}
