package selftest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/nlb"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/products"
)

// maxReplyBytes is as much as the client reads of a reply.
const maxReplyBytes = 32 << 20

// exchange is one request with its outcome. It contains none of the request's secrets.
type exchange struct {
	action openapi.Action
	host   string
	params map[string]string
	sent   time.Time
	took   time.Duration
	// status is 0 without a reply, and failure then says why.
	status  int
	failure string
	body    string
	// fields are the top-level ones of the body.
	fields map[string]json.RawMessage
}

func (x exchange) succeeded() bool { return x.status == http.StatusOK }

func (x exchange) end() time.Time { return x.sent.Add(x.took) }

// field is a string or a number of the reply.
func (x exchange) field(name string) string { return strings.Trim(string(x.fields[name]), `"`) }

// asError lets the client's rules say what a failed exchange means.
func (x exchange) asError() error {
	return &openapi.Error{Action: x.action, Code: x.field("Code"), Status: x.status}
}

// mayHaveApplied reports whether a write that has no result may have had its effect all the same.
func (x exchange) mayHaveApplied() bool {
	err := x.asError()
	return openapi.IsRetryable(err) && !openapi.IsThrottled(err) && !openapi.IsAuthentication(err)
}

// jobStatuses returns what the reply says of jobs, by their ids.
func (x exchange) jobStatuses() map[string]string {
	if x.action == nlb.GetJob {
		return map[string]string{x.params["JobId"]: x.field("Status")}
	}
	var jobs []struct {
		ID     string `json:"Id"`
		Status string
	}
	_ = json.Unmarshal(x.fields["Jobs"], &jobs) // Most replies have none.
	statuses := map[string]string{}
	for _, job := range jobs {
		statuses[job.ID] = job.Status
	}
	return statuses
}

// Recorder is a transport that keeps every exchange. It is safe for concurrent use.
type Recorder struct {
	next http.RoundTripper

	mu        sync.Mutex
	exchanges []exchange
}

// NewRecorder wraps a transport.
func NewRecorder(next http.RoundTripper) *Recorder { return &Recorder{next: next} }

// all lists the exchanges so far, in the order in which they ended.
func (r *Recorder) all() []exchange {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.exchanges)
}

// RoundTrip implements http.RoundTripper.
func (r *Recorder) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.WithContext(request.Context()) // A transport must not change the caller's request.
	form, err := keep(&request.Body)
	if err != nil {
		return nil, err
	}
	x := exchange{action: actionOf(request), host: request.URL.Host, params: map[string]string{}, sent: time.Now()}
	values, _ := url.ParseQuery(request.URL.RawQuery + "&" + string(form)) // The SDK has encoded them.
	for name := range values {
		x.params[name] = values.Get(name)
	}
	hide := hideSecrets(request, x.params)

	var body []byte
	response, err := r.next.RoundTrip(request)
	if err == nil {
		body, err = keep(&response.Body)
	}
	x.took = time.Since(x.sent)
	if err != nil {
		response = nil
		x.failure = hide(err.Error())
	} else {
		x.status = response.StatusCode
		x.body = hide(string(body))
		_ = json.Unmarshal([]byte(x.body), &x.fields) // A proxy's page has no fields.
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.exchanges = append(r.exchanges, x)
	return response, err
}

// keep reads a body, and puts a copy in its place.
func keep(body *io.ReadCloser) ([]byte, error) {
	if *body == nil || *body == http.NoBody {
		return nil, nil
	}
	defer (*body).Close()
	data, err := io.ReadAll(io.LimitReader(*body, maxReplyBytes))
	*body = io.NopCloser(bytes.NewReader(data))
	return data, err
}

// header looks a name up in any letter case, as the SDK does not canonicalise them.
func header(request *http.Request, name string) string {
	for key, values := range request.Header {
		if strings.EqualFold(key, name) {
			return cmp.Or(values...)
		}
	}
	return ""
}

// actionOf tells the products apart by their API versions, since they may share an endpoint.
func actionOf(request *http.Request) openapi.Action {
	var called openapi.Product
	for _, product := range products.All() {
		if product.Version == header(request, "x-acs-version") {
			called = product
		}
	}
	return called.Action(header(request, "x-acs-action"))
}

// hideSecrets takes keys and certificates out of a request's parameters. The function that it returns
// takes those, and the request's credential and signature, out of a reply that quotes them.
func hideSecrets(request *http.Request, params map[string]string) func(string) string {
	secrets := []string{header(request, "x-acs-security-token")}
	for field := range strings.SplitSeq(header(request, "Authorization"), ",") {
		if name, value, _ := strings.Cut(field, "="); name != "SignedHeaders" {
			secrets = append(secrets, value)
		}
	}
	for name, value := range params {
		if strings.Contains(value, pemStart) {
			params[name] = redacted
			// A reply may quote it with other line ends.
			secrets = append(secrets, slices.DeleteFunc(strings.Fields(value), func(word string) bool { return len(word) < 20 })...)
		}
	}
	return func(text string) string {
		for _, secret := range secrets {
			if secret != "" {
				text = strings.ReplaceAll(strings.ReplaceAll(text, secret, redacted), url.QueryEscape(secret), redacted)
			}
		}
		return text
	}
}
