package openapi

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/alibabacloud-go/tea/tea"
)

const (
	connectTimeout = 5 * time.Second
	maxAnswerBytes = 32 << 20
	maxMessageLen  = 500
	redacted       = "[redacted]"
)

// wire is the HTTP client under one product's SDK calls. It turns every failure into
// an *Error itself, because the SDK's errors quote the request and do not tell
// a request that never left from one whose answer was lost.
type wire struct {
	client  *http.Client
	product Product
	reads   readHistories
}

// NewTransport returns the transport that a client has unless its options give one.
func NewTransport() http.RoundTripper {
	return &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSHandshakeTimeout: 2 * connectTimeout,
		MaxIdleConnsPerHost: 64,
		// Short, so that it is we who close an idle connection: a write that
		// meets the server closing it has an unknown outcome.
		IdleConnTimeout: 12 * time.Second,
	}
}

func newHTTPClient(transport http.RoundTripper, timeout time.Duration) *http.Client {
	if transport == nil {
		transport = NewTransport()
	}
	return &http.Client{
		Transport:     transport,
		Timeout:       timeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

func newWire(client *http.Client, product Product) *wire {
	return &wire{client: client, product: product, reads: readHistories{byQuestion: map[string]*readHistory{}}}
}

// Call implements the SDK's HttpClient. The SDK's own transport is new for each request, and is ignored.
func (w *wire) Call(request *http.Request, _ *http.Transport) (*http.Response, error) {
	// The SDK copies the proxy's password into the request, where the API would see it.
	request.Header.Del("Proxy-Authorization")
	asked, err := w.questionOf(request)
	if err != nil {
		return nil, networkError(request.Host, err, true)
	}
	var read *openRead
	if asked.action.IsRead() {
		read = w.reads.open(string(asked.action) + "?" + asked.params.Encode())
		defer read.close()
	}
	var connecting atomic.Bool
	var connected atomic.Bool
	response, err := w.client.Do(request.WithContext(httptrace.WithClientTrace(request.Context(), &httptrace.ClientTrace{
		GetConn: func(string) { connecting.Store(true) },
		GotConn: func(httptrace.GotConnInfo) { connected.Store(true) },
	})))
	if err != nil {
		return nil, networkError(request.Host, err, connecting.Load() && !connected.Load())
	}
	body, err := readAnswer(response)
	_ = response.Body.Close() // Nothing is left to lose once the body is read.
	if err != nil {
		return nil, networkError(request.Host, err, false)
	}
	if response.StatusCode != http.StatusOK {
		return nil, answerError(request, response, body)
	}
	var fields answer
	if json.Unmarshal(body, &fields) != nil {
		return nil, &Error{Status: response.StatusCode, Message: "the answer from " + request.Host + " is not a JSON object"}
	}
	if flaw := fields.flaw(asked, read); flaw != "" {
		message := "the answer from " + request.Host + " " + flaw
		return nil, &Error{Status: response.StatusCode, RequestID: Scrub(fields.text("RequestId")), Message: message}
	}
	response.Body = &readBody{bytes.NewBuffer(body)}
	return response, nil
}

// readBody is a body that has been read to its end.
type readBody struct{ *bytes.Buffer }

func (*readBody) Close() error { return nil }

// readAnswer allocates once if the length is known.
func readAnswer(response *http.Response) ([]byte, error) {
	limited := io.LimitReader(response.Body, maxAnswerBytes)
	if response.ContentLength <= 0 {
		return io.ReadAll(limited)
	}
	body := make([]byte, min(response.ContentLength, maxAnswerBytes))
	_, err := io.ReadFull(limited, body)
	return body, err
}

// questionOf reads a request's action and a read's parameters, and leaves its body ready to be sent.
func (w *wire) questionOf(request *http.Request) (question, error) {
	name := request.Header["x-acs-action"] //nolint:staticcheck // The SDK does not canonicalise header names.
	action := w.product.Action(strings.Join(name, ""))
	var body []byte
	if request.Body != nil && request.Body != http.NoBody {
		var err error
		if body, err = io.ReadAll(request.Body); err != nil {
			return question{}, err
		}
		request.Body = io.NopCloser(bytes.NewReader(body))
	}
	if !action.IsRead() {
		return question{action: action, detail: w.product.Details[action]}, nil
	}
	params, err := url.ParseQuery(request.URL.RawQuery + "&" + string(body))
	return question{action: action, detail: w.product.Details[action], params: params}, err
}

func networkError(host string, err error, unsent bool) *Error {
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err
	}
	what := "no answer from "
	if unsent {
		what = "cannot reach "
	}
	return &Error{Message: what + host + ": " + Scrub(err.Error()), cause: err, unsent: unsent}
}

func answerError(request *http.Request, response *http.Response, body []byte) *Error {
	var refusal struct {
		Code, Message string
		RequestID     string `json:"RequestId"`
	}
	e := &Error{Status: response.StatusCode}
	if json.Unmarshal(body, &refusal) != nil || refusal.Code == "" {
		e.Message = fmt.Sprintf("HTTP %d from %s, without an API error code", response.StatusCode, request.Host)
		return e
	}
	e.Code = Scrub(refusal.Code)
	e.RequestID = Scrub(refusal.RequestID)
	e.Message = Scrub(refusal.Message, secretsOf(request)...)
	if e.Code == "SignatureDoesNotMatch" || e.Code == "IncompleteSignature" {
		e.Message = "the AccessKey secret is wrong, or a proxy altered the request" // The cloud's text quotes the whole request.
	}
	if ms, err := strconv.Atoi(response.Header.Get("x-acs-retry-after")); err == nil {
		e.retryAfter = time.Duration(ms) * time.Millisecond
	}
	return e
}

// secretsOf lists what a request carries that an error message must not repeat.
func secretsOf(request *http.Request) []string {
	query := request.URL.Query()
	secrets := []string{query.Get("Key"), query.Get("PrivateKey")}
	for name, values := range request.Header { // The SDK does not canonicalise header names.
		switch strings.ToLower(name) {
		case "x-acs-security-token":
			secrets = append(secrets, values...)
		case "authorization":
			for field := range strings.SplitSeq(values[0], ",") {
				if key, value, _ := strings.Cut(field, "="); key != "SignedHeaders" {
					secrets = append(secrets, value)
				}
			}
		}
	}
	return secrets
}

var urlsAndKeys = regexp.MustCompile(`(?s)https?://[^\s"]+|-----BEGIN.*`)

// Scrub makes text from outside fit for a log line or an Event: one short line
// without URLs, PEM blocks or any of the given secrets.
func Scrub(text string, secrets ...string) string {
	for _, secret := range secrets {
		if secret != "" {
			text = strings.NewReplacer(secret, redacted, url.QueryEscape(secret), redacted).Replace(text)
		}
	}
	text = strings.Join(strings.Fields(urlsAndKeys.ReplaceAllString(text, redacted)), " ")
	if len(text) > maxMessageLen {
		text = text[:maxMessageLen] + "..."
	}
	return strings.ToValidUTF8(text, "")
}

// translate gives whatever a send function returned the form of an *Error of its own.
func translate(action Action, err error) *Error {
	if err == nil {
		return nil
	}
	e := Error{Message: Scrub(err.Error()), cause: err}
	if ours, ok := errors.AsType[*Error](err); ok {
		e = *ours
	} else if theirs, ok := errors.AsType[*tea.SDKError](err); ok {
		e = Error{Code: tea.StringValue(theirs.Code), Status: tea.IntValue(theirs.StatusCode)}
		e.Message = Scrub(tea.StringValue(theirs.Message))
	} else if errors.Is(err, context.DeadlineExceeded) {
		e.Message = "no answer in time"
	}
	e.Action = action
	return &e
}
