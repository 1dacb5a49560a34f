package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// describeCloud lists what the account holds, apart from its instances and networks.
func describeCloud(cloud sim.Snapshot) (lines []string) {
	add := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	addListeners := func(listeners []sim.Listener, group func(id string) sim.ServerGroup) {
		for _, l := range listeners {
			var backends []string
			for _, b := range group(l.GroupID).Backends {
				backends = append(backends, fmt.Sprintf("%s:%d (%s)", b.IP, b.Port, strings.ToLower(b.Type)))
			}
			add("  %s %d, %s -> %s", strings.ToUpper(l.Protocol), l.Port, strings.ToLower(l.Status), strings.Join(backends, ", "))
		}
	}
	for _, lb := range cloud.CLBs {
		add("CLB %s at %s", lb.ID, lb.Address)
		addListeners(lb.Listeners, lb.Group)
	}
	for _, lb := range cloud.NLBs {
		add("NLB %s at %s", lb.ID, lb.DNSName)
		addListeners(lb.Listeners, lb.Group)
	}
	for _, group := range cloud.NLBGroups {
		add("NLB server group %s, %s", group.ID, group.Name)
	}
	for _, eip := range cloud.EIPs {
		add("EIP %s at %s", eip.ID, eip.Address)
	}
	for _, acl := range cloud.ACLs {
		add("ACL %s, %s", acl.ID, acl.Name)
	}
	for _, group := range cloud.SecurityGroups {
		add("Security group %s, %s", group.ID, group.Name)
	}
	for _, certificate := range cloud.Certificates {
		add("Certificate %s, %s", certificate.ID, certificate.Name)
	}
	for _, route := range cloud.Routes {
		add("Route %s -> %s", route.Destination, route.NextHopID)
	}
	for _, record := range cloud.ZoneRecords {
		add("Record %d: %s", record.ID, record)
	}
	if len(lines) == 0 {
		add("The cloud is empty: no load balancer, server group, address or route is left.")
	}
	return lines
}

// cloudHandler shows the cloud over HTTP, and lets its console be used.
func cloudHandler(cloud *sim.Cloud) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, strings.Join(describeCloud(cloud.Snapshot()), "\n"))
	})
	mux.HandleFunc("GET /json", func(w http.ResponseWriter, _ *http.Request) {
		snapshot := cloud.Snapshot()
		for i := range snapshot.Certificates {
			snapshot.Certificates[i].KeyPEM = ""
		}
		writeJSON(w, snapshot)
	})
	mux.HandleFunc("GET /calls", func(w http.ResponseWriter, _ *http.Request) {
		for _, call := range cloud.Calls() {
			fmt.Fprintln(w, call.Time.Format("15:04:05.000"), call)
		}
	})
	mux.HandleFunc("GET /dns/{name}", func(w http.ResponseWriter, r *http.Request) {
		name := r.PathValue("name")
		// An NLB's own order comes first, since the printed commands have its first address.
		addresses := append(cloud.Resolve(name), cloud.ResolveName(name, "A").Values...)
		if len(addresses) == 0 {
			http.Error(w, "that name has no address", http.StatusNotFound)
			return
		}
		fmt.Fprintln(w, addresses[0])
	})
	mux.Handle("POST /console/{product}/{action}", console(cloud))
	// A page in the user's browser can reach loopback too.
	return http.NewCrossOriginProtection().Handler(mux)
}

// console makes the API call that the path names, with the form's fields as its parameters.
func console(cloud *sim.Cloud) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if err := r.ParseForm(); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		params := map[string]string{}
		for name := range r.Form {
			params[name] = r.Form.Get(name)
		}
		reply, err := cloud.Console(r.PathValue("product"), r.PathValue("action"), params)
		if refusal, ok := errors.AsType[*sim.Error](err); ok {
			http.Error(w, refusal.Error(), refusal.Status)
		} else if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		} else {
			writeJSON(w, reply)
		}
	}
}

func writeJSON(w http.ResponseWriter, value any) {
	w.Header().Set("Content-Type", "application/json")
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	_ = encoder.Encode(value) // fails only if the client has gone
}
