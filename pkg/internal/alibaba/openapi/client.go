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

// Options configure a Client. Products, Region and Credentials are required.
type Options struct {
	Products    Products
	Region      string
	Credentials CredentialSource
	// Endpoints maps a product's name to a host[:port] that replaces its own.
	Endpoints map[string]string
	// Homes maps a product's name to a region that replaces the choice of its Home.
	Homes map[string]string
	// PublicNetwork selects the Internet endpoints instead of those inside a VPC.
	PublicNetwork bool
	PlainHTTP     bool
	UserAgent     string
	// Headers are added to the requests that RPC makes for an action.
	Headers map[Action]map[string]string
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
	options  Options
	metrics  *metrics.Metrics
	http     *http.Client
	products map[string]*connection
	locks    locks

	open    context.Context // ends when the client closes
	shut    context.CancelFunc
	running sync.WaitGroup

	mu      sync.Mutex
	budgets map[Action]*budget
	health  health
	fence   time.Time // when set, no write starts after it
}

// connection is the client's way to one product.
type connection struct {
	Product
	wire *wire
	core *sdk.Client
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
		options:  options,
		metrics:  options.Metrics,
		http:     newHTTPClient(options.Transport, options.Timeout),
		products: map[string]*connection{},
		locks:    locks{taken: map[string]*queue{}},
		budgets:  map[Action]*budget{},
	}
	for _, product := range options.Products {
		to := &connection{Product: product, wire: newWire(c.http, product)}
		c.products[product.Name] = to
		var err error
		if to.core, err = sdk.NewClient(c.SDKConfig(product.Name)); err != nil {
			return nil, fmt.Errorf("creating the %s client: %w", product.Name, err)
		}
	}
	c.open, c.shut = context.WithCancel(context.Background())
	return c, nil
}

// Region is the cluster's region.
func (c *Client) Region() string { return c.options.Region }

// RegionOf is the region that a product's calls go to. It is the cluster's, unless the product has a Home.
func (c *Client) RegionOf(product string) string {
	home := c.products[product].Home
	if home == nil {
		return c.options.Region
	}
	return cmp.Or(c.options.Homes[product], home(c.options.Region))
}

// Endpoint is a product's host in a region, or empty if none is known.
// An endpoint from the options stands for one region, and rules out calls to any other.
func (c *Client) Endpoint(product, region string) string {
	given := c.options.Endpoints[product]
	switch {
	case given == "":
		return c.products[product].Host(region, c.options.PublicNetwork)
	case region == c.RegionOf(product):
		return given
	}
	return ""
}

// Permission is an action's name in a RAM policy.
func (c *Client) Permission(action Action) string { return c.options.Products.Permission(action) }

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
		c.http.CloseIdleConnections()
		close(drained)
	}()
	select {
	case <-drained:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("cloud calls are still running: %w", ctx.Err())
	}
}
