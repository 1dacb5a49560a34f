package openapi

// One call's retries must all fail before the cloud counts as unusable.
const unhealthyAfter = failureAttempts

// health follows the run of requests that got no usable answer.
type health struct {
	failures int
	last     Error
}

func (c *Client) recordHealth(outcome class, failure *Error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if outcome.unanswered() {
		c.health = health{c.health.failures + 1, *failure}
	} else {
		c.health = health{}
	}
}

// Health returns the latest error while the cloud cannot be reached or does
// not accept the credential, and nil again after any other answer.
func (c *Client) Health() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.health.failures < unhealthyAfter {
		return nil
	}
	last := c.health.last
	return &last
}
