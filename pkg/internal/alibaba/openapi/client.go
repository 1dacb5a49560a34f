// Package openapi is the one client that every cloud call passes. It gives each
// call a budget, a priority, a lock on its resource, retries, a typed error
// and metrics.
package openapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	sdk "github.com/alibabacloud-go/darabonba-openapi/v2/client"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/metrics"
)

const (
	defaultTimeout          = 20 * time.Second
	defaultThrottleAttempts = 10
)

// Options configure a Client. Region and Credentials are required.
type Options struct {
	Region      string
	Credentials CredentialSource
	// Endpoints maps a product to its host[:port]; a product without an entry gets DefaultEndpoint.
	Endpoints map[string]string
	// CertificateStore is the region of the store that takes uploads. It defaults to the one that serves Region.
	CertificateStore string
	// PublicNetwork selects the Internet endpoints instead of those inside a VPC.
	PublicNetwork bool
	PlainHTTP     bool
	UserAgent     string
	// ASCMContext is a header that Apsara Stack wants when a CLB is created.
	ASCMContext string
	// ReadOnly makes the client refuse every write with ErrReadOnly.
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

// Client is safe for concurrent use.
type Client struct {
	options Options
	metrics *metrics.Metrics
	wire    *wire
	clients map[string]*sdk.Client
	locks   locks

	open    context.Context // ends when the client closes
	shut    context.CancelFunc
	running sync.WaitGroup

	mu      sync.Mutex
	budgets map[Action]*budget
	health  health
	fence   time.Time // when set, no write starts after it
}

// New returns an open client. It makes no call.
func New(options Options) (*Client, error) {
	if options.Region == "" || options.Credentials == nil {
		return nil, errors.New("a cloud client needs a region and a credential")
	}
	if options.Metrics == nil {
		options.Metrics = metrics.New()
	}
	options.Timeout = cmp.Or(options.Timeout, defaultTimeout)
	options.ThrottleAttempts = cmp.Or(options.ThrottleAttempts, defaultThrottleAttempts)
	c := &Client{
		options: options,
		metrics: options.Metrics,
		wire:    newWire(options.Transport, options.Timeout),
		clients: map[string]*sdk.Client{},
		locks:   locks{held: map[string]*queue{}},
		budgets: map[Action]*budget{},
	}
	for _, product := range Products() {
		client, err := sdk.NewClient(c.SDKConfig(product))
		if err != nil {
			return nil, fmt.Errorf("creating the %s client: %w", product, err)
		}
		c.clients[product] = client
	}
	c.open, c.shut = context.WithCancel(context.Background())
	return c, nil
}

// Region is the region that all calls go to.
func (c *Client) Region() string { return c.options.Region }

// AllowWritesUntil refuses writes with ErrNotLeader from the given time on,
// until it is called again. A leader calls it with each renewal of its lease,
// so that even a process that was frozen meanwhile cannot write without one.
func (c *Client) AllowWritesUntil(deadline time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.fence = deadline
}

func (c *Client) fenced() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !c.fence.IsZero() && !time.Now().Before(c.fence)
}

// Go runs work that belongs to no one caller. Closing the client cancels it, and waits for it.
// If the client is closed already, work runs at once, with a context that has ended.
func (c *Client) Go(work func(context.Context)) {
	c.mu.Lock()
	closed := c.open.Err() != nil
	if !closed {
		c.running.Go(func() { work(c.open) })
	}
	c.mu.Unlock()
	if closed {
		work(c.open)
	}
}

// Close refuses all further calls with ErrClosed, those that are waiting too,
// and waits until the requests on the wire have their answers or ctx ends.
func (c *Client) Close(ctx context.Context) error {
	c.mu.Lock()
	c.shut()
	c.mu.Unlock()
	drained := make(chan struct{})
	go func() {
		c.running.Wait()
		c.wire.client.CloseIdleConnections()
		close(drained)
	}()
	select {
	case <-drained:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("cloud calls are still running: %w", ctx.Err())
	}
}
