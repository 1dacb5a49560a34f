package sim

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
)

// Fault makes selected calls go wrong, once they have passed authentication, rate limits and RAM. Its effects
// combine, in the order of the fields. Of several faults, a call meets the first that is due.
type Fault struct {
	Match
	// Nth spares the matching calls before the nth, counted from 1.
	Nth int
	// Times ends the fault after so many calls. Zero means until it is removed.
	Times int

	// Before runs first, and may block or call the Cloud.
	Before func(Call)
	// Delay holds the call back. It goes on afterwards even if the client has given up.
	Delay time.Duration
	// Hang holds the call until the client gives up or the fault is removed, and drops it unapplied.
	Hang bool
	// Code refuses the call, unapplied. The status is the usual one for the code.
	Code    string
	Message string
	// JobTime replaces the time of the call's NLB job, NLB provisioning or route change.
	JobTime time.Duration
	// FailJob accepts the call, but its job fails and changes nothing. An NLB being created ends as CreateFailed.
	FailJob bool
	// Invisible makes reads show, for so long, what the call changed as it was before.
	Invisible time.Duration
	// After runs when the call has been applied or refused, before the reply. It may block or call the Cloud.
	After func(Call)
	// Hollow sends status 200 and an empty object in place of the reply to a call that succeeds.
	Hollow bool
	// LoseReply cuts the connection in place of the reply.
	LoseReply bool
}

// Injection is a fault in force.
type Injection struct {
	cloud         *Cloud
	fault         Fault
	matched, hits int
	removed       chan struct{}
	once          sync.Once
}

// Inject puts a fault in force.
func (c *Cloud) Inject(fault Fault) *Injection {
	c.mu.Lock()
	defer c.mu.Unlock()
	injection := &Injection{cloud: c, fault: fault, removed: make(chan struct{})}
	c.faults = append(c.faults, injection)
	return injection
}

// ClearFaults removes every fault.
func (c *Cloud) ClearFaults() {
	c.mu.Lock()
	faults := slices.Clone(c.faults)
	c.mu.Unlock()
	for _, injection := range faults {
		injection.Remove()
	}
}

// SetOutage makes every product answer 503 ServiceUnavailable, or ends that. Metadata, jobs and traffic go on.
func (c *Cloud) SetOutage(down bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.outage = down
}

// Hits is the number of calls that have met the fault.
func (i *Injection) Hits() int {
	i.cloud.mu.Lock()
	defer i.cloud.mu.Unlock()
	return i.hits
}

// Remove ends the fault, and drops the calls that hang on it.
func (i *Injection) Remove() {
	i.cloud.mu.Lock()
	defer i.cloud.mu.Unlock()
	i.cloud.faults = slices.DeleteFunc(i.cloud.faults, func(other *Injection) bool { return other == i })
	i.once.Do(func() { close(i.removed) })
}

func (c *Cloud) matchFault(call *Call) *Injection {
	var due *Injection
	for _, i := range c.faults {
		if !i.fault.selects(call) {
			continue
		}
		i.matched++
		if due == nil && i.matched >= i.fault.Nth && (i.fault.Times == 0 || i.hits < i.fault.Times) {
			i.hits++
			due = i
		}
	}
	return due
}

// strike does what the fault does before the handler runs.
func (i *Injection) strike(ctx context.Context, call *Call) error {
	f := i.fault
	if f.Before != nil {
		f.Before(call.clone())
	}
	if !i.cloud.wait(f.Delay) {
		return errNoReply
	}
	if f.Hang {
		select {
		case <-ctx.Done():
		case <-i.removed:
		case <-i.cloud.closed:
		}
		return errNoReply
	}
	if f.Code != "" {
		return failure(usualStatus(f.Code), f.Code, "%s", cmp.Or(f.Message, "The request was refused."))
	}
	return nil
}

func usualStatus(code string) int {
	switch {
	case code == "ServiceUnavailable":
		return http.StatusServiceUnavailable
	case code == "InternalError":
		return http.StatusInternalServerError
	case strings.HasPrefix(code, "Forbidden"):
		return http.StatusForbidden
	case strings.HasPrefix(code, "ResourceNotFound."):
		return http.StatusNotFound
	}
	return http.StatusBadRequest
}

// invisible is how long reads do not show what the request changes.
func (r *request) invisible() time.Duration { return max(r.fault.Invisible, r.answers.ReadLag) }

// unseen makes a change that reads do not show for a while.
func (c *Cloud) unseen(d time.Duration, change func()) {
	if d == 0 {
		change()
		return
	}
	hiders := each(c.tables(), anyTable.remember)
	change()
	for _, hideUntil := range hiders {
		hideUntil(time.Now().Add(d))
	}
}
