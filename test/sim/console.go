package sim

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"
)

// Reply is the decoded body of a reply.
type Reply map[string]any

// Text returns a top-level string or number, such as "LoadBalancerId". It is empty if there is none.
func (r Reply) Text(field string) string {
	if r[field] == nil {
		return ""
	}
	return fmt.Sprint(r[field])
}

// Console makes a call as a person at the console would: through the same handlers and checks, but without
// credentials, rate limits, faults or lag, and without a trace in Calls or Leftovers. It waits while the resource
// is busy, and then for the job that it starts. RegionId may be left out. A refusal is an *Error.
func (c *Cloud) Console(product, action string, params map[string]string) (Reply, error) {
	return c.direct(request{}, product, action, params)
}

// Replay is Console for a recorded call of the official controller. It is lenient, what it creates counts among
// the Leftovers, and new resources take their IDs from ids where the kind fits.
func (c *Cloud) Replay(product, action string, params map[string]string, ids ...string) (Reply, error) {
	return c.direct(request{lenient: true, caller: true, ids: slices.Clone(ids)}, product, action, params)
}

// ConsoleWithIDs is Console, except that new resources take their IDs from ids where the kind fits.
func (c *Cloud) ConsoleWithIDs(product, action string, params map[string]string, ids ...string) (Reply, error) {
	return c.direct(request{ids: slices.Clone(ids)}, product, action, params)
}

func (c *Cloud) direct(r request, product, action string, params map[string]string) (Reply, error) {
	for _, p := range c.products {
		if p.name == product {
			r.product, r.action = p, p.actions[action]
		}
	}
	if r.action == nil {
		return nil, failure(http.StatusNotFound, "InvalidAction.NotFound", "%s %s is unknown or not simulated.", product, action)
	}
	r.params, r.console = maps.Clone(params), true
	if err := r.validate(); err != nil {
		return nil, err
	}
	reply, err := c.executeWhenFree(&r)
	if err != nil {
		return nil, err
	}
	for _, j := range r.jobs {
		select {
		case <-j.done:
		case <-c.closed:
			return nil, errors.New("the cloud closed before the job ended")
		}
	}
	_, body := encodeReply(reply, nil)
	decoder := json.NewDecoder(strings.NewReader(string(body)))
	decoder.UseNumber()
	var decoded Reply
	if err := decoder.Decode(&decoded); err != nil {
		return nil, fmt.Errorf("decode the reply: %w", err)
	}
	return decoded, nil
}

func (c *Cloud) executeWhenFree(r *request) (object, error) {
	for {
		c.mu.Lock()
		reply, err := c.execute(r)
		c.mu.Unlock()
		var refusal *Error
		if !errors.As(err, &refusal) || !refusal.busy || !c.wait(5*time.Millisecond) {
			return reply, err
		}
	}
}
