// Package openapi is the one gate that every cloud call passes. It gives each
// call a budget, a priority, a lock on its resource, retries, a typed error
// and metrics.
package openapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	sdk "github.com/alibabacloud-go/darabonba-openapi/v2/client"
	"k8s.io/klog/v2"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/metrics"
)

const (
	defaultTimeout          = 20 * time.Second
	defaultThrottleAttempts = 10
	busyAttempts            = 10
	failureAttempts         = 4
	firstBackoff            = 250 * time.Millisecond
	maxBackoff              = 8 * time.Second
	settleTimeout           = 5 * time.Minute
)

// Options configure a Gate. Region and Credentials are required.
type Options struct {
	Region      string
	Credentials CredentialSource
	// Endpoints maps a product to its host[:port]; a product without an entry gets DefaultEndpoint.
	Endpoints map[string]string
	// PublicNetwork selects the Internet endpoints instead of those inside a VPC.
	PublicNetwork bool
	PlainHTTP     bool
	UserAgent     string
	// ASCMContext is a header that Apsara Stack wants when a CLB is created.
	ASCMContext string
	// ReadOnly makes the gate refuse every write with ErrReadOnly.
	ReadOnly   bool
	FixedRates FixedRates
	// ThrottleAttempts bounds how often one call is sent while the cloud throttles it.
	ThrottleAttempts int
	// Timeout bounds one request.
	Timeout time.Duration
	// Transport replaces the default one, which has keep-alive and honours the proxy variables.
	Transport http.RoundTripper
	Metrics   *metrics.Metrics
}

// Call describes one operation to the gate.
type Call struct {
	Action Action
	// Resource, if set, names the cloud resource whose writes must not overlap.
	Resource string
	// Idempotent says that sending the call twice is as good as once, so it
	// may be repeated when its outcome is unknown.
	Idempotent bool
	// Settle, if set, runs after success with the resource still locked, to
	// wait for the cloud's job. It counts as part of the request: the caller's
	// cancellation does not end it; five minutes or closing the gate do. Calls
	// made in it must not name the same Resource.
	Settle func(context.Context) error
}

// Gate is safe for concurrent use.
type Gate struct {
	options Options
	metrics *metrics.Metrics
	wire    *wire
	clients map[string]*sdk.Client
	locks   locks

	open    context.Context // ends when the gate closes
	shut    context.CancelFunc
	running sync.WaitGroup

	mu      sync.Mutex
	budgets map[Action]*budget
	health  health
	fence   time.Time // when set, no write starts after it
}

// New returns an open gate. It makes no call.
func New(options Options) (*Gate, error) {
	if options.Region == "" || options.Credentials == nil {
		return nil, errors.New("a cloud client needs a region and a credential")
	}
	if options.Metrics == nil {
		options.Metrics = metrics.New()
	}
	options.Timeout = cmp.Or(options.Timeout, defaultTimeout)
	options.ThrottleAttempts = cmp.Or(options.ThrottleAttempts, defaultThrottleAttempts)
	g := &Gate{
		options: options,
		metrics: options.Metrics,
		wire:    newWire(options.Transport, options.Timeout),
		clients: map[string]*sdk.Client{},
		locks:   locks{held: map[string]*queue{}},
		budgets: map[Action]*budget{},
	}
	for _, product := range Products() {
		client, err := sdk.NewClient(g.SDKConfig(product))
		if err != nil {
			return nil, fmt.Errorf("creating the %s client: %w", product, err)
		}
		g.clients[product] = client
	}
	g.open, g.shut = context.WithCancel(context.Background())
	return g, nil
}

// Region is the region that all calls go to.
func (g *Gate) Region() string { return g.options.Region }

// ReadOnly reports whether the gate refuses writes.
func (g *Gate) ReadOnly() bool { return g.options.ReadOnly }

// AllowWritesUntil refuses writes with ErrNotLeader from the given time on,
// until it is called again. A leader calls it with each renewal of its lease,
// so that even a process that was frozen meanwhile cannot write without one.
func (g *Gate) AllowWritesUntil(deadline time.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.fence = deadline
}

func (g *Gate) fenced() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return !g.fence.IsZero() && !time.Now().Before(g.fence)
}

// Close refuses all further calls with ErrClosed, those that are waiting too,
// and waits until the requests on the wire have their answers or ctx ends.
func (g *Gate) Close(ctx context.Context) error {
	g.mu.Lock()
	g.shut()
	g.mu.Unlock()
	drained := make(chan struct{})
	go func() {
		g.running.Wait()
		g.wire.client.CloseIdleConnections()
		close(drained)
	}()
	select {
	case <-drained:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("cloud calls are still running: %w", ctx.Err())
	}
}

// Do runs send, which must make one request, under the gate's rules: it takes
// a token, then the resource's lock, and retries what is safe to retry. A
// failure is an *Error.
//
// Cancelling ctx ends any wait at once, but a request that was sent runs to
// its end and its result is returned, so the caller knows what it changed.
func (g *Gate) Do(ctx context.Context, call Call, send func(context.Context) error) error {
	if g.options.ReadOnly && !call.Action.IsRead() {
		return withheld(call.Action, ErrReadOnly)
	}
	budget, ok := g.enter(call.Action)
	if !ok {
		return withheld(call.Action, ErrClosed)
	}
	defer g.running.Done()
	ctx, release := g.untilClosed(ctx)
	defer release()

	attempts := map[class]int{}
	maybeApplied := false
	for {
		failure, final := g.attempt(ctx, call, budget, send)
		if failure == nil {
			return nil
		}
		class := failure.class()
		maybeApplied = maybeApplied || failure.maybeApplied || class == classUnknown && !call.Action.IsRead()
		failure.maybeApplied = maybeApplied
		attempts[class]++
		if final || attempts[class] >= g.attemptLimit(call, class) {
			return failure
		}
		delay := backoff(attempts[class], failure.retryAfter)
		klog.FromContext(ctx).V(3).Info("Retrying a cloud call", "after", delay, "err", failure)
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			cancelled := g.interrupted(ctx, call.Action)
			cancelled.Message += ", after " + cmp.Or(failure.Code, failure.Message)
			cancelled.maybeApplied = maybeApplied
			return cancelled
		}
	}
}

// enter registers a call, unless the gate is closed, and returns its action's budget.
func (g *Gate) enter(action Action) (*budget, bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.open.Err() != nil {
		return nil, false
	}
	g.running.Add(1)
	if g.budgets[action] == nil {
		rate, fixed := g.options.FixedRates.of(action)
		if !fixed {
			rate = DocumentedRate(action)
		}
		g.budgets[action] = newBudget(rate, fixed)
		// increase() misses the first event of a series that does not start at zero.
		g.metrics.CloudThrottled.WithLabelValues(action.Product(), action.Name())
		g.metrics.CloudCalls.WithLabelValues(action.Product(), action.Name(), string(classQuota))
	}
	return g.budgets[action], true
}

func (g *Gate) untilClosed(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(g.open, cancel)
	return ctx, func() { stop(); cancel() }
}

// attempt sends the call once. A final failure is not to be retried, whatever its class.
func (g *Gate) attempt(ctx context.Context, call Call, budget *budget, send func(context.Context) error) (failure *Error, final bool) {
	if ctx.Err() != nil || g.takeToken(ctx, call.Action, budget) != nil {
		return g.interrupted(ctx, call.Action), true
	}
	granted := time.Now()
	if g.locks.lock(ctx, call.Resource) != nil {
		budget.refund()
		return g.interrupted(ctx, call.Action), true
	}
	defer g.locks.unlock(call.Resource)
	if ctx.Err() != nil || g.open.Err() != nil {
		budget.refund()
		return g.interrupted(ctx, call.Action), true
	}
	if !call.Action.IsRead() && g.fenced() {
		budget.refund()
		return withheld(call.Action, ErrNotLeader), true
	}

	sent := time.Now()
	failure = g.send(ctx, call.Action, send)
	if failure == nil {
		return g.settle(ctx, call), true
	}
	switch class := failure.class(); {
	case failure.unsent:
		budget.refund()
	case class == classThrottled:
		budget.throttled(granted)
		g.metrics.CloudThrottled.WithLabelValues(call.Action.Product(), call.Action.Name()).Inc()
		g.metrics.CloudRate.WithLabelValues(call.Action.Product(), call.Action.Name()).Set(budget.currentRate())
	case class == classAuthentication:
		g.options.Credentials.Rejected(sent)
	}
	return failure, false
}

func (g *Gate) takeToken(ctx context.Context, action Action, budget *budget) error {
	priority, start := PriorityOf(ctx).String(), time.Now()
	waiting := g.metrics.CloudBudgetQueue.WithLabelValues(action.Product(), priority)
	waiting.Inc()
	err := budget.take(ctx)
	waiting.Dec()
	g.metrics.CloudBudgetWait.WithLabelValues(action.Product(), priority).Observe(time.Since(start).Seconds())
	g.metrics.CloudRate.WithLabelValues(action.Product(), action.Name()).Set(budget.currentRate())
	return err
}

func (g *Gate) send(ctx context.Context, action Action, send func(context.Context) error) *Error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), g.options.Timeout)
	defer cancel()
	start := time.Now()
	failure := translate(action, send(ctx))
	took, outcome := time.Since(start), classSuccess
	if failure != nil {
		outcome = failure.class()
	}
	g.metrics.CloudCalls.WithLabelValues(action.Product(), action.Name(), string(outcome)).Inc()
	g.metrics.CloudLatency.WithLabelValues(action.Product(), action.Name()).Observe(took.Seconds())
	klog.FromContext(ctx).V(4).Info("Cloud call", "action", action, "outcome", outcome, "took", took)
	g.recordHealth(outcome, failure)
	return failure
}

func (g *Gate) settle(ctx context.Context, call Call) *Error {
	if call.Settle == nil {
		return nil
	}
	ctx, release := g.untilClosed(context.WithoutCancel(ctx))
	defer release()
	ctx, cancel := context.WithTimeout(ctx, settleTimeout)
	defer cancel()
	if err := call.Settle(ctx); err != nil {
		return &Error{Action: call.Action, Message: "accepted, but not seen to finish: " + err.Error(), cause: err, maybeApplied: true}
	}
	return nil
}

func (g *Gate) attemptLimit(call Call, c class) int {
	switch {
	case c == classThrottled:
		return g.options.ThrottleAttempts
	case c == classBusy:
		return busyAttempts
	case c == classUnreachable, c == classAuthentication, c == classUnknown && (call.Idempotent || call.Action.IsRead()):
		return failureAttempts
	}
	return 1
}

// backoff doubles with each attempt. The cloud's own hint is a lower bound, within reason.
func backoff(attempt int, hint time.Duration) time.Duration {
	delay := min(maxBackoff, firstBackoff<<min(attempt-1, 10))
	return max(delay*3/4, min(hint, 4*maxBackoff)) + rand.N(delay/2)
}

func (g *Gate) interrupted(ctx context.Context, action Action) *Error {
	if g.open.Err() != nil {
		return withheld(action, ErrClosed)
	}
	return withheld(action, ctx.Err())
}

func withheld(action Action, cause error) *Error {
	return &Error{Action: action, Message: "not sent: " + cause.Error(), cause: cause, unsent: true}
}
