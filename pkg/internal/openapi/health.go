package openapi

// One call's retries must all fail before the cloud counts as unusable.
const unhealthyAfter = failureAttempts

// health follows the run of requests that got no usable answer.
type health struct {
	failures int
	last     Error
}

func (g *Gate) recordHealth(outcome class, failure *Error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch outcome {
	case classUnreachable, classUnknown, classAuthentication:
		g.health = health{g.health.failures + 1, *failure}
	default:
		g.health = health{}
	}
}

// Health returns the latest error while the cloud cannot be reached or does
// not accept the credential, and nil again after any other answer.
func (g *Gate) Health() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.health.failures < unhealthyAfter {
		return nil
	}
	last := g.health.last
	return &last
}
