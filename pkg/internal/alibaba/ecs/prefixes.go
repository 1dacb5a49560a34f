package ecs

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
)

// The least time between two readings of all the VPC's interfaces. Most VPCs have no prefix, and gain nothing by them.
const (
	scanInterval                = 15 * time.Second
	scanIntervalWithoutPrefixes = 2 * time.Minute
)

// briefScan is how long after the start of a scan a hurried lookup still waits for it.
const briefScan = time.Second

// prefixIndex remembers which interface was last seen with each prefix. Terway's prefix mode gives pods
// their addresses from such ranges, and no filter of the API is documented to find an interface by one.
type prefixIndex struct {
	mu      sync.Mutex
	holders map[netip.Prefix]string
	// latest is the scan that is running, or else the last one.
	latest *scan
}

// scan is one reading of all the VPC's interfaces.
type scan struct {
	started time.Time
	// done is closed once err and next are set. No other scan starts before next.
	done chan struct{}
	err  error
	next time.Time
}

func (s *scan) ended() bool {
	select {
	case <-s.done:
		return true
	default:
		return false
	}
}

func newPrefixIndex() *prefixIndex { return &prefixIndex{} }

// holder is the interface that had an address in a prefix at the last scan.
func (p *prefixIndex) holder(address netip.Addr) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	for bits := address.BitLen(); bits > 0 && len(p.holders) > 0; bits-- {
		if id, ok := p.holders[netip.PrefixFrom(address, bits).Masked()]; ok {
			return id
		}
	}
	return ""
}

// InPrefix reports whether an address was last seen in a prefix of an interface. It makes no call.
func (c *Client) InPrefix(address netip.Addr) bool { return c.prefixes.holder(address) != "" }

// findInKnownPrefixes asks the interfaces that the index names, as a prefix may have moved since.
func (c *Client) findInKnownPrefixes(ctx context.Context, s *search) error {
	ids := map[string]bool{}
	for _, address := range s.missing() {
		if id := c.prefixes.holder(address); id != "" {
			ids[id] = true
		}
	}
	return c.eachInterface(ctx, c.attached(), "NetworkInterfaceId", slices.Sorted(maps.Keys(ids)), s.note)
}

// findInNewPrefixes brings the index up to date, unless that was done a moment ago, and tries it again.
func (c *Client) findInNewPrefixes(ctx context.Context, s *search) error {
	current := c.currentScan()
	var tooLong <-chan time.Time
	if s.hurried {
		tooLong = time.After(time.Until(current.started.Add(briefScan)))
	}
	select {
	case <-current.done:
	case <-tooLong:
	case <-ctx.Done():
		return ctx.Err()
	}
	if !current.ended() {
		return nil
	}
	if current.err != nil {
		return current.err
	}
	return c.findInKnownPrefixes(ctx, s)
}

// currentScan returns the scan that is running or has ended a moment ago, or else starts one.
func (c *Client) currentScan() *scan {
	p := c.prefixes
	p.mu.Lock()
	due := p.latest == nil || p.latest.ended() && !time.Now().Before(p.latest.next)
	if due {
		p.latest = &scan{started: time.Now(), done: make(chan struct{})}
	}
	current := p.latest
	p.mu.Unlock()
	if due {
		c.api.Go(func(ctx context.Context) { c.runScan(ctx, current) })
	}
	return current
}

// runScan is urgent whoever asked for it, as any Service's new pods may depend on it. It makes one call at a time.
func (c *Client) runScan(ctx context.Context, s *scan) {
	defer close(s.done)
	count, err := c.scanPrefixes(openapi.WithPriority(ctx, openapi.PriorityUrgent))
	s.err = err
	s.next = time.Now().Add(scanInterval)
	if err == nil && count == 0 {
		s.next = time.Now().Add(scanIntervalWithoutPrefixes)
	}
}

// scanPrefixes fills the index anew, and returns how many prefixes there are.
func (c *Client) scanPrefixes(ctx context.Context) (int, error) {
	holders := map[netip.Prefix]string{}
	err := c.listInterfaces(ctx, c.attached(), func(eni networkInterface) {
		for _, prefix := range eni.prefixes() {
			holders[prefix] = eni.ID
		}
	})
	if err != nil {
		return 0, err
	}
	c.prefixes.mu.Lock()
	defer c.prefixes.mu.Unlock()
	c.prefixes.holders = holders
	return len(holders), nil
}

// attached is the filter for the VPC's interfaces that are in use.
func (c *Client) attached() openapi.Params {
	return openapi.Params{"VpcId": c.vpcID, "Status": interfaceInUse}
}
