package safety

import (
	"bytes"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/products"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/provider/loadbalancer"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// staleReads stands before the simulated cloud, and can repeat an answer in ways that the simulator never does.
type staleReads struct {
	cloud  *sim.Cloud
	action string
	// stale decides whether a call of the action, counted from 1, gets the answer of the one before.
	stale func(call int) bool

	mu    sync.Mutex
	last  []byte
	calls int
}

func (s *staleReads) concerns(request *http.Request) bool {
	// The vendor's client does not write its header names in the canonical form.
	for name, values := range request.Header {
		if strings.EqualFold(name, "x-acs-action") {
			return slices.Contains(values, s.action)
		}
	}
	return request.URL.Query().Get("Action") == s.action
}

func (s *staleReads) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := s.cloud.RoundTrip(request)
	if err != nil || !s.concerns(request) {
		return response, err
	}
	fresh, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls++
	if s.last == nil || !s.stale(s.calls) {
		s.last = fresh
	}
	response.Body = io.NopCloser(bytes.NewReader(s.last))
	response.ContentLength = int64(len(s.last))
	return response, nil
}

func (s *staleReads) count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.calls
}

// startWithStaleReads restarts the controller behind staleReads.
func (b bench) startWithStaleReads(action string, stale func(call int) bool) *staleReads {
	b.t.Helper()
	reads := &staleReads{cloud: b.Cloud, action: action, stale: stale}
	options := openapi.Options{
		Products:    products.All(),
		Region:      sim.Region,
		PlainHTTP:   true,
		Transport:   reads,
		Endpoints:   map[string]string{},
		Credentials: openapi.Credential{AccessKeyID: sim.AccessKeyID, AccessKeySecret: sim.AccessKeySecret},
	}
	for _, product := range products.All().Names() {
		options.Endpoints[product] = strings.TrimPrefix(b.Cloud.URL(), "http://")
	}
	b.Options.Configure = func(o *loadbalancer.Options) {
		options.Metrics = b.Metrics
		api, err := openapi.New(options)
		b.Must(err)
		o.API = api
	}
	b.Start()
	b.Options.Configure = nil
	return reads
}
