package sim

import (
	"crypto/rand"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim/network"
)

// Products, as calls and matchers name them.
const (
	ProductSLB = "slb"
	ProductNLB = "nlb"
	ProductVPC = "vpc"
	ProductECS = "ecs"
	ProductCAS = "cas"
	ProductSTS = "sts"

	ProductPVTZ = "pvtz" // PrivateZone
)

// What every account starts with.
const (
	Region          = "cn-hangzhou"
	ZoneH           = "cn-hangzhou-h"
	ZoneI           = "cn-hangzhou-i"
	VPCID           = "vpc-bp1example0000000001" // 10.0.0.0/8
	RouteTableID    = "vtb-bp1example0000000001"
	VSwitchH        = "vsw-bp1example000000000h" // 10.0.0.0/12, in ZoneH
	VSwitchI        = "vsw-bp1example000000000i" // 10.16.0.0/12, in ZoneI
	ResourceGroupID = "rg-acfmexample00001"
	AccountID       = "1234567890123456"

	PrivateZoneID   = "5d1e0a7c3b9f4e62a8c04f1b7d2e9a01" // empty, and bound to VPCID
	PrivateZoneName = "corp.example"

	AccessKeyID     = "LTAIsimulatedkey"
	AccessKeySecret = "simulated-access-key-secret"

	RoleName        = "worker" // the role that instance metadata offers
	RoleARN         = "acs:ram::" + AccountID + ":role/" + RoleName
	OIDCProviderARN = "acs:ram::" + AccountID + ":oidc-provider/cluster"
	OIDCToken       = "simulated-oidc-token"
)

const timeLayout = "2006-01-02T15:04:05Z"

// Options tune a Cloud. The zero value is fast and strict.
type Options struct {
	// Region is the region that callers must name, if not the constant of that name. Zones and replies keep their names.
	Region string
	// Latency is how long each call takes.
	Latency time.Duration
	// JobTime is how long NLB jobs and route changes take. Zero means 30 ms.
	JobTime time.Duration
	// ProvisionTime is how long a new NLB stays "Provisioning". Zero means as long as a job.
	ProvisionTime time.Duration
	// ListenerStartTime is how long a CLB listener stays "starting".
	ListenerStartTime time.Duration
	// VisibilityDelay hides what callers create from lists and tag filters for a while. Reads by ID see it at once.
	VisibilityDelay time.Duration
	// RateLimits scales the documented rate of each action: 1 is as documented, 0 is no limit.
	RateLimits float64
	// LiftQuotas removes every quota that Quotas does not name.
	LiftQuotas bool
	// Quotas replace the documented defaults.
	Quotas map[Quota]int
	// SellsSpecs lets callers order CLBs that pay by specification, which the vendor has taken off sale. The console
	// always may, as it stands for what was bought before.
	SellsSpecs bool
	// Lenient accepts the undocumented forms that the official controller sends. Use it for nothing else.
	Lenient bool
	// Answers settle what the vendor's sources leave open.
	Answers Answers
	// TokenLifetime is the life of STS and instance role credentials. Zero means what the caller asks for, or an hour.
	TokenLifetime time.Duration
	// HardenedMetadata refuses metadata reads that carry no session token.
	HardenedMetadata bool

	// InMemory opens no port, as testing/synctest needs. Clients use the Cloud as their transport.
	InMemory bool
	// LogDir, if set, is a folder in which this Cloud writes a JSON-lines file of its own, one call a line.
	LogDir string
	// Network, if set, carries the balancers' traffic and health checks. Close it after the Cloud.
	Network *network.Network
}

// Cloud is one simulated account and the servers in front of it. It is safe for concurrent use.
type Cloud struct {
	products   map[string]*product // by API version
	plain, tls *httptest.Server
	caFile     string
	calls      callLog
	closed     chan struct{}
	close      func() error

	mu sync.Mutex
	state
	identities
	options        Options
	buckets        map[*action]*rate.Limiter
	serving        map[string]bool // locks and client tokens held by calls in progress
	tokens         map[string]tokenUse
	jobs           map[string]*job
	drainingGroups map[string]bool        // NLB groups that a removal keeps busy while its servers drain
	billingOrders  map[string]*time.Timer // by CLB
	faults         []*Injection
	observers      []*func(Snapshot)
	watches        []*NameWatch
	nameServer     *nameServer // nil until it is asked for
	outage         bool
	metadataOutage bool
	metadataReads  int
	hollows        hollows
	traffic        traffic
}

// New starts a Cloud on loopback ports. Close it when done.
func New(options Options) (*Cloud, error) {
	options.Quotas = maps.Clone(options.Quotas)
	c := &Cloud{
		products:       products(),
		closed:         make(chan struct{}),
		state:          newState(),
		identities:     newIdentities(),
		options:        options,
		buckets:        map[*action]*rate.Limiter{},
		serving:        map[string]bool{},
		tokens:         map[string]tokenUse{},
		jobs:           map[string]*job{},
		drainingGroups: map[string]bool{},
		billingOrders:  map[string]*time.Timer{},
		traffic:        newTraffic(options),
	}
	c.close = sync.OnceValue(c.shutDown)
	c.AddVPC(VPC{ID: VPCID, CIDR: "10.0.0.0/8", IPv6CIDR: "2001:db8:0:100::/56", RouteTableID: RouteTableID})
	c.AddVSwitch(VSwitch{ID: VSwitchH, Zone: ZoneH, CIDR: "10.0.0.0/12", IPv6CIDR: "2001:db8:0:100::/64"})
	c.AddVSwitch(VSwitch{ID: VSwitchI, Zone: ZoneI, CIDR: "10.16.0.0/12", IPv6CIDR: "2001:db8:0:101::/64"})
	c.AddPrivateZone(PrivateZone{ID: PrivateZoneID, Name: PrivateZoneName, VPCIDs: []string{VPCID}})

	if options.InMemory {
		return c, c.calls.open(options.LogDir)
	}
	c.plain, c.tls = httptest.NewServer(c), httptest.NewUnstartedServer(c)
	c.tls.Config.ErrorLog = log.New(io.Discard, "", 0) // Tests distrust the certificate on purpose.
	c.tls.StartTLS()
	if err := errors.Join(c.writeCAFile(), c.calls.open(options.LogDir)); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// TB is the part of testing.TB that Start needs.
type TB interface {
	Helper()
	Cleanup(func())
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
}

// Start is New for a test: the Cloud closes when the test ends.
func Start(t TB, options Options) *Cloud {
	t.Helper()
	c, err := New(options)
	if err != nil {
		t.Fatalf("start the simulated cloud: %v", err)
	}
	t.Cleanup(func() {
		if err := c.Close(); err != nil {
			t.Errorf("close the simulated cloud: %v", err)
		}
	})
	return c
}

// Close stops the servers and the jobs, and reports any failure to log or to forward. It leaves the Network open.
func (c *Cloud) Close() error { return c.close() }

func (c *Cloud) shutDown() error {
	close(c.closed)
	if c.plain != nil {
		c.plain.CloseClientConnections()
		c.tls.CloseClientConnections()
		c.plain.Close()
		c.tls.Close()
	}
	err := c.stopNameServer()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, j := range c.jobs {
		j.timer.Stop()
	}
	for _, timer := range c.billingOrders {
		timer.Stop()
	}
	err = errors.Join(err, c.calls.close(), c.traffic.err)
	if c.caFile != "" {
		err = errors.Join(err, os.Remove(c.caFile))
	}
	return err
}

func (c *Cloud) writeCAFile() error {
	file, err := os.CreateTemp("", "sim-ca-*.pem")
	if err != nil {
		return fmt.Errorf("create the CA file: %w", err)
	}
	c.caFile = file.Name()
	return errors.Join(pem.Encode(file, &pem.Block{Type: "CERTIFICATE", Bytes: c.tls.Certificate().Raw}), file.Close())
}

// URL is the plain HTTP endpoint of every product and of instance metadata.
func (c *Cloud) URL() string {
	if c.plain == nil {
		return "http://127.0.0.1:0"
	}
	return c.plain.URL
}

// TLSURL serves the same over HTTPS, which STS clients insist on.
func (c *Cloud) TLSURL() string { return c.tls.URL }

// CAFile is a PEM file, for SSL_CERT_FILE, that makes TLSURL trusted. Every Cloud has the same certificate.
func (c *Cloud) CAFile() string { return c.caFile }

// Env returns the KEY=value pairs that point a controller at this Cloud and at nothing else. It holds no credentials.
func (c *Cloud) Env() []string {
	env := []string{"ALICLOUD_CLIENT_SCHEME=HTTP", "STS_ENDPOINT=" + c.TLSURL(), "SSL_CERT_FILE=" + c.caFile}
	for _, name := range []string{"SLB", "NLB", "VPC", "ECS", "CAS", "PVTZ", "EFLO_CONTROLLER", "METADATA"} {
		env = append(env, name+"_ENDPOINT="+c.URL())
	}
	return env
}

// Configure changes options while the Cloud runs, except LogDir and Network. A change of RateLimits refills the buckets.
func (c *Cloud) Configure(change func(*Options)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.options.Quotas == nil {
		c.options.Quotas = map[Quota]int{}
	}
	before := c.options.RateLimits
	change(&c.options)
	if c.options.RateLimits != before {
		clear(c.buckets)
	}
}

// SetLenient switches Options.Lenient.
func (c *Cloud) SetLenient(on bool) { c.Configure(func(o *Options) { o.Lenient = on }) }

// SetQuota sets one quota.
func (c *Cloud) SetQuota(quota Quota, limit int) {
	c.Configure(func(o *Options) { o.Quotas[quota] = limit })
}

// OnChange calls observe after every change of state, until stop is called. The Cloud is locked meanwhile, so
// observe sees every state in order and must not call the Cloud.
func (c *Cloud) OnChange(observe func(Snapshot)) (stop func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.observers = append(c.observers, &observe)
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.observers = slices.DeleteFunc(c.observers, func(o *func(Snapshot)) bool { return o == &observe })
	}
}

// edit locks the Cloud for a change and returns the function that publishes it and unlocks.
func (c *Cloud) edit() (done func()) {
	c.mu.Lock()
	return func() {
		defer c.mu.Unlock()
		c.publish()
	}
}

func (c *Cloud) publish() {
	c.syncTraffic()
	for _, w := range c.watches {
		w.look()
	}
	for _, observe := range c.observers {
		(*observe)(c.snapshot())
	}
}

// wait sleeps, and reports false if the Cloud closed meanwhile.
func (c *Cloud) wait(d time.Duration) bool {
	if d <= 0 {
		return true
	}
	select {
	case <-time.After(d):
		return true
	case <-c.closed:
		return false
	}
}

func newID(prefix string) string { return prefix + "-" + strings.ToLower(rand.Text()[:20]) }

func newUUID() string {
	var b [16]byte
	_, _ = rand.Read(b[:]) // It never fails.
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}

func timestamp(t time.Time) string { return t.UTC().Format(timeLayout) }
