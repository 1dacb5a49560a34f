package main

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

func TestConsole(t *testing.T) {
	const create = "/console/slb/CreateLoadBalancer"
	for name, tc := range map[string]struct {
		method, path, form, origin string
		status, created            int
		text                       string
	}{
		"an edit":           {"POST", create, "LoadBalancerName=by-hand", "", http.StatusOK, 1, "by-hand"},
		"a wrong parameter": {"POST", create, "Colour=red", "", http.StatusBadRequest, 0, "Colour"},
		"a malformed form":  {"POST", create, "LoadBalancerName=%zz", "", http.StatusBadRequest, 0, "%zz"},
		"a wrong action":    {"POST", "/console/slb/Paint", "", "", http.StatusNotFound, 0, "slb Paint is unknown"},
		"an unknown host":   {"GET", "/dns/nlb.example.com", "", "", http.StatusNotFound, 0, "that name has no address"},
		"a link":            {"GET", create, "", "", http.StatusMethodNotAllowed, 0, "Not Allowed"},
		"a web page":        {"POST", create, "", "https://page.test", http.StatusForbidden, 0, "cross-origin"},
	} {
		t.Run(name, func(t *testing.T) {
			cloud := sim.Start(t, sim.Options{InMemory: true})
			request := httptest.NewRequestWithContext(t.Context(), tc.method, tc.path, strings.NewReader(tc.form))
			request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
			request.Header.Set("Origin", tc.origin)
			response := httptest.NewRecorder()
			cloudHandler(cloud).ServeHTTP(response, request)
			if response.Code != tc.status || !strings.Contains(response.Body.String(), tc.text) {
				t.Errorf("got %d %s, want %d with %q", response.Code, response.Body, tc.status, tc.text)
			}
			if got := len(cloud.CLBs()); got != tc.created {
				t.Errorf("the cloud has %d CLBs, want %d", got, tc.created)
			}
		})
	}
}
