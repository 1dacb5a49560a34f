package sim

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// object is a JSON object of a reply.
type object = map[string]any

type handler func(*Cloud, *request) (object, error)

// product is one API, with the codes in which it differs from the others.
type product struct {
	name, version string
	ramPrefix     string
	invalidCode   string
	deniedCode    string
	busyCode      string // another write call holds the lock
	tokenBusyCode string // a call with the same client token is being served
	mismatchCode  string // a client token came back with other parameters; empty to replay all the same
	reads, writes limit  // for actions without a documented rate
	actions       map[string]*action
}

type action struct {
	name   string
	run    handler
	params map[string]param
	limit  limit
	// lock names the resource that takes one write call at a time.
	lock func(*Cloud, *request) string
}

// products holds the APIs by version. They never change once declared, so all Clouds share them.
var products = sync.OnceValue(declareProducts)

func declareProducts() map[string]*product {
	byVersion := map[string]*product{}
	for _, p := range []*product{slbProduct(), nlbProduct(), vpcProduct(), ecsProduct(), casProduct(), pvtzProduct(), stsProduct()} {
		p.ramPrefix = cmp.Or(p.ramPrefix, p.name)
		p.invalidCode = cmp.Or(p.invalidCode, "InvalidParameter")
		p.deniedCode = cmp.Or(p.deniedCode, "Forbidden.RAM")
		byVersion[p.version] = p
	}
	return byVersion
}

// add declares an action. Every action takes RegionId, and most insist on it.
func (p *product) add(name string, run handler, params ...[]param) *action {
	a := &action{name: name, run: run, params: map[string]param{}, limit: p.reads}
	if isWrite(name) {
		a.limit = p.writes
	}
	a.params["RegionId"] = text("RegionId").required()
	for _, row := range slices.Concat(params...) {
		a.params[row.name] = row
	}
	if p.actions == nil {
		p.actions = map[string]*action{}
	}
	p.actions[name] = a
	return a
}

func (a *action) limited(l limit) *action {
	a.limit = l
	return a
}

func (a *action) locking(lock func(*Cloud, *request) string) *action {
	a.lock = lock
	return a
}

func isWrite(action string) bool {
	return !strings.HasPrefix(action, "Describe") && !strings.HasPrefix(action, "List") && !strings.HasPrefix(action, "Get")
}

// request is one call on its way through a handler.
type request struct {
	product *product
	action  *action
	params  map[string]string
	counts  map[string]int // the length of each list, found by validation
	lenient bool
	region  string // Options.Region
	answers Answers
	caller  bool // An API caller sent it: what it creates is a leftover.
	console bool // It reads the present, not a lagging view.
	denied  bool // The caller lacks permission, and the action hides that.
	fault   Fault
	ids     []string // IDs to use in place of new ones
	jobs    []*job
	lag     time.Duration
}

func (r *request) get(name string) string { return r.params[name] }

func (r *request) has(name string) bool { return r.params[name] != "" }

func (r *request) flag(name string) bool { return r.params[name] == "true" }

func (r *request) number(name string, fallback int) int {
	if !r.has(name) {
		return fallback
	}
	return atoi(r.params[name])
}

// elements returns the names of a list's elements: Name.1, Name.2 and so on.
func (r *request) elements(list string) []string {
	names := make([]string, r.counts[list])
	for i := range names {
		names[i] = list + "." + strconv.Itoa(i+1)
	}
	return names
}

func (r *request) list(name string) []string { return each(r.elements(name), r.get) }

func (r *request) csv(name string) []string { return splitCSV(r.get(name)) }

// selects reports whether each filter, given as name and value in turn, is absent or equal to the value.
func (r *request) selects(pairs ...string) bool {
	for i := 0; i < len(pairs); i += 2 {
		if want := r.get(pairs[i]); want != "" && want != pairs[i+1] {
			return false
		}
	}
	return true
}

// update overwrites a field if its parameter was sent.
func (r *request) update(field *string, name string) { *field = cmp.Or(r.get(name), *field) }

func (r *request) updateFlag(field *bool, name string) {
	if r.has(name) {
		*field = r.flag(name)
	}
}

func (r *request) resourceGroup() string { return cmp.Or(r.get("ResourceGroupId"), ResourceGroupID) }

func (r *request) newID(prefix string) string {
	for i, id := range r.ids {
		if strings.HasPrefix(id, prefix+"-") {
			r.ids = slices.Delete(r.ids, i, i+1)
			id, _, _ = strings.Cut(id, "@")
			return id
		}
	}
	return newID(prefix)
}

// atoi reads a number that validation has passed, or that the simulator wrote. Empty is 0.
func atoi(s string) int {
	n, _ := strconv.Atoi(s)
	return n
}

func splitCSV(s string) []string {
	if s == "" {
		return nil
	}
	return strings.Split(s, ",")
}

// among reports whether a list filter is empty or holds one of the values.
func among(filter []string, values ...string) bool {
	return len(filter) == 0 || slices.ContainsFunc(values, func(v string) bool { return slices.Contains(filter, v) })
}

// each maps a slice. The result is never nil, which JSON would spell null.
func each[T, U any](items []T, convert func(T) U) []U {
	out := make([]U, len(items))
	for i, item := range items {
		out[i] = convert(item)
	}
	return out
}

// where returns the items that keep accepts, in a new slice.
func where[T any](items []T, keep func(T) bool) []T {
	out := []T{}
	for _, item := range items {
		if keep(item) {
			out = append(out, item)
		}
	}
	return out
}

func nonEmpty(values ...string) []string {
	return where(values, func(v string) bool { return v != "" })
}
