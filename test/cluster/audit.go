package cluster

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path"
	"time"
)

const (
	auditFile   = "audit.log"
	auditPolicy = `
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
- level: Metadata
  userGroups: [system:serviceaccounts]
`
)

// Request is a call that a service account made to the API server.
type Request struct {
	Time time.Time
	User string
	// Verb is as in RBAC: get, list, watch, create, update, patch, delete.
	Verb string
	// Resource is such as "services" or "services/status". It is empty for discovery.
	Resource        string
	Namespace, Name string
	// URI is the path and the query.
	URI string
	// Code is the HTTP status; 403 means that RBAC refused.
	Code int
}

// IsWrite tells writes from reads. A review of the caller's own permissions is sent as a creation, but stores nothing.
func (r Request) IsWrite() bool {
	return r.Verb != "get" && r.Verb != "list" && r.Verb != "watch" && r.Resource != "selfsubjectrulesreviews"
}

// Requests lists the calls of service accounts since the start or the last Reset, from the API server's audit log.
// A call is logged just after its reply, and a watch when it opens.
func (c *ControlPlane) Requests() ([]Request, error) {
	log, err := os.ReadFile(c.path(auditFile))
	if err != nil {
		return nil, err
	}
	var requests []Request
	for line := range bytes.Lines(log[:bytes.LastIndexByte(log, '\n')+1]) {
		var event struct {
			Stage, Verb, RequestURI  string
			RequestReceivedTimestamp time.Time
			User                     struct{ Username string }
			ObjectRef                struct{ Resource, Subresource, Namespace, Name string }
			ResponseStatus           struct{ Code int }
		}
		if err := json.Unmarshal(line, &event); err != nil {
			return nil, fmt.Errorf("read the audit log: %w", err)
		}
		if event.Verb == "watch" && event.Stage != "ResponseStarted" {
			continue
		}
		object := event.ObjectRef
		requests = append(requests, Request{
			Time: event.RequestReceivedTimestamp, User: event.User.Username, Verb: event.Verb,
			Resource: path.Join(object.Resource, object.Subresource), Namespace: object.Namespace, Name: object.Name,
			URI: event.RequestURI, Code: event.ResponseStatus.Code,
		})
	}
	return requests, nil
}
