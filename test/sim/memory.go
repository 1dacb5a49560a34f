package sim

import (
	"io"
	"net/http"
	"net/http/httptest"
)

// RoundTrip serves a request without a socket, so that a Cloud with Options.InMemory can be a client's transport.
func (c *Cloud) RoundTrip(req *http.Request) (response *http.Response, err error) {
	defer func() {
		if cause := recover(); cause == http.ErrAbortHandler { //nolint:errorlint // It is a panic's value, and never wrapped.
			err = io.ErrUnexpectedEOF
		} else if cause != nil {
			panic(cause)
		}
	}()
	// A server sees the headers under their canonical names, and always has a body.
	arrived := req.WithContext(req.Context())
	arrived.Header = make(http.Header, len(req.Header))
	for name, values := range req.Header {
		arrived.Header[http.CanonicalHeaderKey(name)] = values
	}
	if arrived.Body == nil {
		arrived.Body = http.NoBody
	}
	recorder := httptest.NewRecorder()
	c.ServeHTTP(recorder, arrived)
	return recorder.Result(), nil
}
