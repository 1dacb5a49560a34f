// Package takeover replays a recording of what the official controller left behind into a simulated cloud.
//
//	recording, err := takeover.Load(path)
//	// Create recording.Kubernetes.Service in the API server, which gives it a new UID.
//	objects, err := recording.Replay(cloud, takeover.Options{ServiceUID: uid})
//	// Write the status of objects.Service, which has the simulated balancer's address.
//
// Cloud resources keep their recorded IDs, so labels, annotations and the hash over them stay true. Several
// recordings can go into one cloud: they share their instances.
package takeover

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// Objects are the Kubernetes objects of a recording, as JSON.
type Objects struct {
	Nodes          []json.RawMessage `json:"nodes,omitempty"`
	Service        json.RawMessage   `json:"service,omitempty"` // nil in a recording of nodes alone
	EndpointSlices []json.RawMessage `json:"endpointSlices,omitempty"`
	Pods           []json.RawMessage `json:"pods,omitempty"`
}

// Recording is one recorded case.
type Recording struct {
	Name       string
	Kubernetes Objects // as recorded

	source string
}

// Options say what differs from the recording.
type Options struct {
	// ServiceUID replaces the recorded one, also within the names and tags that are made from it.
	ServiceUID string
	// Substitute replaces any other text, such as an ID or an address, everywhere.
	Substitute map[string]string
}

type script struct {
	Account           account
	UserCalls, Writes []call
	Kubernetes        Objects
}

type call struct {
	Product, Action string
	Params          map[string]string
	Response        struct {
		LoadBalancerID, VServerGroupID, ServerGroupID, ListenerID, SecurityGroupID, RouteEntryID, Address string
		RouteEntryIDs                                                                                     []string
	}
}

// Load reads a recording.
func Load(path string) (*Recording, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("read the recording: %w", err)
	}
	recording := &Recording{source: string(data)}
	if err := json.Unmarshal(data, recording); err != nil {
		return nil, fmt.Errorf("parse %s: %w", path, err)
	}
	return recording, nil
}

// Replay seeds the recorded account, makes the user's calls and then the controller's writes, and returns the
// Kubernetes objects with every substitution made, the addresses that the cloud gave out included.
// What the controller's writes create counts among the cloud's Leftovers. None of it shows in its Calls.
func (r *Recording) Replay(cloud *sim.Cloud, options Options) (Objects, error) {
	replacements, err := r.replacements(options)
	if err != nil {
		return Objects{}, err
	}
	s, err := r.script(replacements)
	if err != nil {
		return Objects{}, err
	}
	s.Account.seed(cloud)
	for i, c := range slices.Concat(s.UserCalls, s.Writes) {
		send := cloud.Replay
		if i < len(s.UserCalls) {
			send = cloud.ConsoleWithIDs
		}
		was := c.Response
		ids := append(was.RouteEntryIDs, was.LoadBalancerID, was.VServerGroupID, was.ServerGroupID, was.ListenerID, was.SecurityGroupID, was.RouteEntryID)
		reply, err := send(c.Product, c.Action, c.Params, ids...)
		if err != nil {
			return Objects{}, fmt.Errorf("replay call %d of %s, %s %s: %w", i+1, r.Name, c.Product, c.Action, err)
		}
		if failed := reply.Text("FailedCount"); failed != "" && failed != "0" {
			return Objects{}, fmt.Errorf("replay call %d of %s, %s: %s", i+1, r.Name, c.Action, reply.Text("FailedRouteEntries"))
		}
		if was.Address != "" {
			replacements = append(replacements, `"`+was.Address+`"`, `"`+reply.Text("Address")+`"`)
		}
	}
	s, err = r.script(replacements)
	return s.Kubernetes, err
}

// replacements lists old and new text in turn.
func (r *Recording) replacements(options Options) ([]string, error) {
	var pairs []string
	// In reverse order, so that 10.0.0.10 is tried before 10.0.0.1.
	for _, old := range slices.Backward(slices.Sorted(maps.Keys(options.Substitute))) {
		pairs = append(pairs, old, options.Substitute[old])
	}
	if options.ServiceUID == "" || r.Kubernetes.Service == nil {
		return pairs, nil
	}
	var service struct{ Metadata struct{ UID string } }
	if err := json.Unmarshal(r.Kubernetes.Service, &service); err != nil {
		return nil, fmt.Errorf("parse the Service of %s: %w", r.Name, err)
	}
	recorded := service.Metadata.UID
	return append(pairs, recorded, options.ServiceUID, DefaultName(recorded), DefaultName(options.ServiceUID)), nil
}

// DefaultName is the name, and the value of the owner tag, that the official controller gives a Service's balancer.
func DefaultName(serviceUID string) string {
	name := "a" + strings.ReplaceAll(serviceUID, "-", "")
	return name[:min(len(name), 32)]
}

func (r *Recording) script(replacements []string) (script, error) {
	var s script
	if err := json.Unmarshal([]byte(strings.NewReplacer(replacements...).Replace(r.source)), &s); err != nil {
		return s, fmt.Errorf("parse %s: %w", r.Name, err)
	}
	return s, nil
}
