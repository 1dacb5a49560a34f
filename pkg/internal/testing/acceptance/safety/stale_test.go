package safety

import (
	"bytes"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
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
func startWithStaleReads(r *rig.Rig, action string, stale func(call int) bool) *staleReads {
	r.T.Helper()
	reads := &staleReads{cloud: r.Cloud, action: action, stale: stale}
	r.StartWithClient(func(o *openapi.Options) { o.Transport = reads })
	return reads
}
