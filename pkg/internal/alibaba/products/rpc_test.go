package products

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/clb"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
)

func newClient(t *testing.T, options openapi.Options) *openapi.Client {
	t.Helper()
	options.Products = All()
	options.Region = cmp.Or(options.Region, "cn-hangzhou")
	options.Credentials = openapi.Credential{AccessKeyID: "the-key-id", AccessKeySecret: "the-key-secret", SecurityToken: "the+token/1"}
	client, err := openapi.New(options)
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func clientTo(t *testing.T, options openapi.Options, handler http.HandlerFunc) (*openapi.Client, *httptest.Server) {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	options.PlainHTTP, options.Endpoints = true, map[string]string{}
	for _, product := range All().Names() {
		options.Endpoints[product] = server.Listener.Addr().String()
	}
	return newClient(t, options), server
}

func TestRequestShape(t *testing.T) {
	client, _ := clientTo(t, openapi.Options{Headers: clb.StackHeaders("stack")}, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, `{"RequestId": "req-1", "LoadBalancerId": "lb-1", "Big": 9007199254740993, "Seen": "%s %s ?%s form:%s ascm:%s"}`,
			r.Header.Get("x-acs-action"), r.Header.Get("x-acs-version"), r.URL.RawQuery, body, r.Header.Get("x-acsproxy-ascm-context"))
	})
	for action, want := range map[openapi.Action]string{
		"slb:CreateLoadBalancer":       "2014-05-15 ?Name=a%26b&RegionId=cn-hangzhou&Tag.1.Key=k form: ascm:stack",
		"nlb:CreateLoadBalancer":       "2022-04-30 ? form:Name=a%26b&RegionId=cn-hangzhou&Tag.1.Key=k ascm:",
		"nlb:ListServerGroups":         "2022-04-30 ?Tag.1.Key=k form:Name=a%26b&RegionId=cn-hangzhou ascm:",
		"nlb:ListAsynJobs":             "2022-04-30 ?Name=a%26b&Tag.1.Key=k form: ascm:",
		"cas:ListUserCertificateOrder": "2020-04-07 ?Name=a%26b&Tag.1.Key=k form: ascm:",
	} {
		var out struct {
			Big  int64
			Seen string
		}
		err := client.RPC(t.Context(), openapi.Call{Action: action}, openapi.Params{"Name": "a&b", "Tag.1.Key": "k"}, &out)
		if want = action.Name() + " " + want; err != nil || out.Seen != want || out.Big != 9007199254740993 {
			t.Errorf("%s: got %+v, %v\nwant %s", action, out, err, want)
		}
	}
}

// The vendor's client writes to itself on every call, which the race detector sees here if it is shared.
func TestConcurrentCallsGetTheirOwnAnswers(t *testing.T) {
	client, _ := clientTo(t, openapi.Options{}, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"RequestId": "req-1", "N": %s}`, r.FormValue("N"))
	})
	var callers sync.WaitGroup
	for n := range 50 {
		callers.Go(func() {
			var out struct{ N int }
			if err := client.RPC(t.Context(), openapi.Call{Action: "slb:DescribeLoadBalancers"}, openapi.Params{"N": fmt.Sprint(n)}, &out); err != nil || out.N != n {
				t.Errorf("call %d got %d, %v", n, out.N, err)
			}
		})
	}
	callers.Wait()
}

func TestFailuresOnTheWire(t *testing.T) {
	const privateKey = "private key material"
	answer := func(status int, code string, message func(*http.Request) string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			w.WriteHeader(status)
			fmt.Fprintf(w, `{"Code": %q, "Message": %q, "RequestId": "req-1"}`, code, message(r))
		}
	}
	echo := func(r *http.Request) string {
		return fmt.Sprintf("bad\nrequest %s %s %s", r.URL.RawQuery, r.Header.Get("Authorization"), r.Header.Get("x-acs-security-token"))
	}
	for name, c := range map[string]struct {
		handler http.HandlerFunc // nil: nothing listens
		is      func(error) bool
		text    string
	}{
		"refusal that quotes the request": {answer(400, "InvalidParameter", echo), openapi.IsUserFault, "InvalidParameter: bad request Key=[redacted]"},
		"wrong secret":                    {answer(400, "SignatureDoesNotMatch", echo), openapi.IsAuthentication, "secret is wrong, or a proxy altered the request (request id req-1)"},
		"missing permission":              {answer(403, "Forbidden.RAM", echo), openapi.IsPermission, "RAM permission yundun-cert:UploadUserCertificate"},
		"nothing listens":                 {nil, openapi.NotSent, "cannot reach 127.0.0.1"},
		"reply lost":                      {func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, openapi.OutcomeUnknown, "no answer from 127.0.0.1"},
		"reply cut short":                 {func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"CertId":`) }, openapi.OutcomeUnknown, "not a JSON object"},
		"timeout":                         {func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }, openapi.OutcomeUnknown, "no answer"},
		"a proxy's 404":                   {http.NotFound, func(err error) bool { return !openapi.IsNotFound(err) }, "HTTP 404"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			client, server := clientTo(t, openapi.Options{Timeout: 2 * time.Second}, c.handler)
			if c.handler == nil {
				server.Close()
			}
			err := client.RPC(t.Context(), openapi.Call{Action: "cas:UploadUserCertificate"}, openapi.Params{"Key": privateKey}, nil)
			if err == nil || !c.is(err) || !strings.Contains(err.Error(), c.text) {
				t.Fatalf("err = %v", err)
			}
			for ; err != nil; err = errors.Unwrap(err) {
				for _, secret := range []string{"\n", "http://", "material", "the-key", "the+token"} {
					if strings.Contains(err.Error(), secret) {
						t.Errorf("%q is in %q", secret, err)
					}
				}
			}
		})
	}
}
