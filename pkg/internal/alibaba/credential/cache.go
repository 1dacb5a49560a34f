// Package credential loads the cloud credential from its source and keeps it fresh.
package credential

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/metrics"
)

const (
	// minGap spares the source when every call asks for a new credential.
	minGap      = 500 * time.Millisecond
	maxBackoff  = 30 * time.Second
	loadTimeout = 20 * time.Second
)

// Source is one way to get a credential.
type Source struct {
	// Name identifies the source in logs and metrics.
	Name string
	// Every is the longest time between two loads.
	Every time.Duration
	// Load is never called concurrently. With rejected, it must bypass any
	// cache of its own. Its errors hold no secret.
	Load func(ctx context.Context, rejected bool) (openapi.Credential, error)
}

// Cache keeps the last good credential of a Source. It reloads in the
// background ahead of expiry, and makes callers wait only when the credential
// has expired or was rejected.
type Cache struct {
	source  Source
	metrics *metrics.Metrics

	mu       sync.Mutex
	current  openapi.Credential
	rejected bool
	changed  time.Time // when current was last replaced by a different one
	loaded   time.Time // when the last load ended
	due      time.Time
	loading  chan struct{}
	backoff  wait.Backoff
	err      error
}

// NewCache returns a cache that loads on first use.
func NewCache(source Source, m *metrics.Metrics) *Cache {
	// increase() misses the first failure unless the series starts at zero.
	m.CredentialRefreshes.WithLabelValues(source.Name, "failure")
	return &Cache{source: source, metrics: m}
}

// Source names where the credential comes from.
func (c *Cache) Source() string { return c.source.Name }

// Credential returns a credential that has not expired.
func (c *Cache) Credential(ctx context.Context) (openapi.Credential, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	needed := c.rejected || !usable(c.current)
	due := !time.Now().Before(c.due) || needed && time.Since(c.loaded) >= minGap
	if due && c.loading == nil {
		c.loading = make(chan struct{})
		go c.load(context.WithoutCancel(ctx), c.rejected)
	}
	loading := c.loading
	if needed && loading != nil {
		c.mu.Unlock()
		select {
		case <-loading:
		case <-ctx.Done():
		}
		c.mu.Lock()
	}
	switch {
	case usable(c.current):
		return c.current, nil
	case ctx.Err() != nil:
		return openapi.Credential{}, ctx.Err()
	case c.err != nil:
		return openapi.Credential{}, fmt.Errorf("no cloud credential: %w", c.err)
	}
	return openapi.Credential{}, errors.New("no cloud credential: it has expired")
}

// Rejected makes the next caller load the credential again, unless it was replaced after the given time.
func (c *Cache) Rejected(sent time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.rejected = c.rejected || !c.changed.After(sent)
}

func usable(c openapi.Credential) bool {
	return c.AccessKeyID != "" && (c.Expires.IsZero() || time.Now().Before(c.Expires))
}

func (c *Cache) load(ctx context.Context, rejected bool) {
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	fresh, err := c.source.Load(ctx, rejected)
	if err == nil && !usable(fresh) {
		err = fmt.Errorf("the %s credential expired at %s", c.source.Name, fresh.Expires.UTC().Format(time.RFC3339))
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	close(c.loading)
	wasFailing := c.err != nil
	c.loading = nil
	c.loaded = time.Now()
	c.err = err
	c.rejected = c.rejected && !rejected
	next := c.source.Every
	outcome := "success"
	if err != nil {
		if !wasFailing && c.current.AccessKeyID != "" {
			klog.ErrorS(err, "Cannot refresh the cloud credential; keeping the last good one until it expires", "source", c.source.Name)
		}
		if !wasFailing {
			c.backoff = wait.Backoff{Duration: 2 * minGap, Factor: 2, Cap: maxBackoff, Steps: math.MaxInt}
		}
		next = c.backoff.Step()
		outcome = "failure"
	} else {
		if wasFailing {
			klog.InfoS("The cloud credential can be refreshed again", "source", c.source.Name)
		}
		if fresh != c.current {
			c.current = fresh
			c.changed = c.loaded
			c.rejected = false
		}
	}
	if expires := c.current.Expires; !expires.IsZero() {
		next = min(next, time.Until(expires)/2)
		c.metrics.CredentialExpiry.WithLabelValues(c.source.Name).Set(float64(expires.Unix()))
	}
	c.due = c.loaded.Add(max(next, minGap))
	c.metrics.CredentialRefreshes.WithLabelValues(c.source.Name, outcome).Inc()
}
