package selftest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/cas"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/config"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/driver"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/observe"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/kubeview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/reconcile"
)

const (
	// listedWithin is how long a new resource may take to show in lists. A leak is billed, so it allows more than the controller does.
	listedWithin = observe.ReadLag + 20*time.Second
	// emptySearches is how many must find nothing after that, as a hollow reply can look like an empty list.
	emptySearches = 2
	// sweepTimeout leaves time for an NLB that is still being created.
	sweepTimeout = 5 * time.Minute

	cleanupPart = "clean-up"
)

// source is a place where a run can leave something.
type source struct {
	name   string
	kind   alibaba.Kind
	driver driver.Driver
	// store is set for the certificate service.
	store bool
	// list may return more than selftests have made. runOf is the proof, and is empty for anyone else's resource.
	list  func(context.Context) ([]driver.Asset, error)
	runOf func(driver.Asset) string
}

func (s source) covers(l *leftover) bool { return s.kind == l.kind && s.store == l.inStore() }

func inventoryOf(kind alibaba.Kind, product driver.Driver) source {
	list := func(ctx context.Context) ([]driver.Asset, error) {
		inventory, ok := product.(driver.Inventory)
		if !ok {
			return nil, fmt.Errorf("the %s driver cannot search", kind)
		}
		return inventory.Assets(ctx, ClusterID)
	}
	return source{name: string(kind) + " resources", kind: kind, driver: product, list: list, runOf: runOfAsset}
}

func certificateStore(api *openapi.Client) source {
	store := cas.New(api)
	list := func(ctx context.Context) (assets []driver.Asset, err error) {
		uploads, err := store.Uploaded(ctx, "k8s-"+ownerPrefix)
		for _, upload := range uploads {
			assets = append(assets, driver.Asset{Type: driver.CertificateAsset, ID: upload.ID, Name: upload.Name})
		}
		return assets, err
	}
	return source{name: "NLB certificates", kind: alibaba.NLB, store: true, list: list, runOf: runOfUpload}
}

// CleanUp removes what a run has left in the client's region, or with an empty id what any has.
func CleanUp(ctx context.Context, api *openapi.Client, run string, progress func(part, doing string)) (*Cleanup, error) {
	// Neither the search nor a deletion looks at the VPC.
	settings := config.Settings{ClusterID: ClusterID, VPCID: "unknown"}
	reconciler, err := reconcile.New(reconcile.Options{API: api, View: &kubeview.View{}, Settings: settings})
	if err != nil {
		return nil, err
	}
	clb, nlb := reconciler.Engine(alibaba.CLB).Driver(), reconciler.Engine(alibaba.NLB).Driver()
	// For all that is known here, the run was creating something a moment ago.
	unknown := ledger{doubt: true, lastCreation: time.Now()}
	s := &sweep{api: api, run: run, ledger: func() ledger { return unknown }, progress: progress,
		sources: []source{inventoryOf(alibaba.CLB, clb), inventoryOf(alibaba.NLB, nlb), certificateStore(api)}}
	return s.do(ctx), nil
}

// leftover is a resource that a run has provably made.
type leftover struct {
	driver.Asset
	kind alibaba.Kind
	run  string
	// tried is set once there has been an attempt to delete it, and err is how that ended.
	tried bool
	err   error
	// listed is set once a search has shown it, and misses counts the searches in a row that have not.
	listed bool
	misses int
}

// inStore reports whether it is a certificate of the certificate service.
func (l leftover) inStore() bool { return l.kind == alibaba.NLB && l.Type == driver.CertificateAsset }

// key is the same for a resource in a list and in the ledger. Only the list adds a region to the id of an NLB's certificate.
func (l leftover) key() string {
	id := l.ID
	if l.inStore() {
		id, _, _ = strings.Cut(id, "-")
	}
	return fmt.Sprint(l.kind, " ", l.Type, " ", id)
}

var errInUse = errors.New("a balancer that no selftest made uses it")

// gone reports whether it is deleted. A lagging list shows what has been deleted before, and the cloud may refuse to delete
// that with any code. So a refusal is forgiven while lists that once showed the resource no longer do.
func (l leftover) gone() bool {
	vanished := l.listed && l.misses >= emptySearches
	return l.tried && l.err == nil || vanished && openapi.IsAboutRequest(l.err) && !openapi.IsConflict(l.err)
}

// due reports whether a deletion is still to be tried.
func (l leftover) due() bool {
	return !l.gone() && !hopeless(l.err) && !errors.Is(l.err, errInUse)
}

// sweep searches and deletes until it is sure that nothing is left.
type sweep struct {
	api *openapi.Client
	// run is empty to take all.
	run      string
	sources  []source
	ledger   func() ledger
	progress func(part, doing string)

	known map[string]*leftover
	// failures says, by the source's name, why its last search failed.
	failures map[string]error
}

func (s *sweep) do(ctx context.Context) *Cleanup {
	s.known, s.failures = map[string]*leftover{}, map[string]error{}
	defer s.progress(cleanupPart, "")
	ctx, cancel := context.WithTimeoutCause(ctx, sweepTimeout, errors.New("not done within "+sweepTimeout.String()))
	defer cancel()
	s.progress(cleanupPart, "searching")
	quickAtFirst := wait.Backoff{Duration: time.Second, Factor: 2, Cap: 30 * time.Second, Steps: math.MaxInt}
	pauses := quickAtFirst
	for empty := 0; ; {
		pause := pauses.Step()
		books := s.ledger()
		untilListed := time.Until(books.lastCreation.Add(listedWithin))
		searched := s.search(ctx)
		unseen := slices.DeleteFunc(books.open, func(l leftover) bool { return s.known[l.key()] != nil })
		if untilListed <= 0 {
			// No list shows them, but they were made, and nothing has deleted them.
			for _, l := range unseen {
				l.run = s.run
				s.known[l.key()] = &l
			}
		}
		s.deleteDue(ctx)

		switch {
		case !searched || len(s.due()) > 0:
		case !books.doubt && (len(unseen) == 0 || untilListed <= 0), s.blind():
			return s.outcome(nil)
		case untilListed > 0:
			s.progress(cleanupPart, "waiting, as lists can be a minute behind")
			pause = min(pause, untilListed)
		default:
			empty++
			if empty == emptySearches {
				return s.outcome(nil)
			}
			pauses = quickAtFirst
			pause = pauses.Step()
		}
		if err := sleep(ctx, pause); err != nil {
			return s.outcome(err)
		}
	}
}

// blind reports whether no source can be searched at all.
func (s *sweep) blind() bool { return len(s.failures) == len(s.sources) }

// search adds to what is known. It reports whether each source has answered, or never will.
func (s *sweep) search(ctx context.Context) (complete bool) {
	complete = true
	for _, source := range s.sources {
		if hopeless(s.failures[source.name]) {
			continue
		}
		assets, err := source.list(ctx)
		if err != nil {
			s.failures[source.name] = err
			complete = complete && hopeless(err)
			continue
		}
		delete(s.failures, source.name)
		foreign := func(id string) bool {
			return slices.ContainsFunc(assets, func(a driver.Asset) bool { return a.ID == id && source.runOf(a) == "" })
		}
		for _, asset := range assets {
			l := leftover{Asset: asset, kind: source.kind, run: source.runOf(asset)}
			if l.run == "" || s.run != "" && l.run != s.run || s.known[l.key()] != nil {
				continue
			}
			if slices.ContainsFunc(asset.UsedBy, foreign) {
				l.tried, l.err = true, errInUse
			}
			s.known[l.key()] = &l
		}
		s.noteMisses(source, assets)
	}
	return complete
}

// noteMisses notes which of the known resources a search has shown.
func (s *sweep) noteMisses(source source, listed []driver.Asset) {
	for key, l := range s.known {
		if !source.covers(l) {
			continue
		}
		l.misses++
		if slices.ContainsFunc(listed, func(a driver.Asset) bool { return leftover{Asset: a, kind: source.kind}.key() == key }) {
			l.listed = true
			l.misses = 0
		}
	}
}

func (s *sweep) due() []*leftover {
	return lists.Only(slices.Collect(maps.Values(s.known)), (*leftover).due)
}

// deleteDue takes the balancers first, since they use the rest.
func (s *sweep) deleteDue(ctx context.Context) {
	due := s.due()
	if len(due) > 0 {
		s.progress(cleanupPart, "deleting")
	}
	for _, balancers := range []bool{true, false} {
		var deletions sync.WaitGroup
		for _, l := range due {
			if (l.Type == driver.InstanceAsset) == balancers {
				deletions.Go(func() { l.tried, l.err = true, s.delete(ctx, l) })
			}
		}
		deletions.Wait()
	}
}

// delete names a resource by its id. The engine's own deletion would also take what merely has the same name.
func (s *sweep) delete(ctx context.Context, l *leftover) error {
	if l.inStore() {
		// A client that has seen a whole id would pass over one from the ledger, which lacks its region.
		return cas.New(s.api).Delete(ctx, l.ID)
	}
	product := s.sources[slices.IndexFunc(s.sources, func(s source) bool { return s.covers(l) })].driver
	var instance model.Instance
	operations := []op.Op{&op.DeleteFirewall{ID: l.ID}}
	switch l.Type {
	case driver.InstanceAsset:
		instance = model.Instance{ID: l.ID, DeleteProtected: true}
		operations = []op.Op{&op.UnprotectInstance{}, &op.DeleteInstance{}}
	case driver.GroupAsset:
		operations = []op.Op{&op.DeleteGroup{ID: l.ID}}
	case driver.CertificateAsset:
		operations = []op.Op{&op.DeleteCertificate{ID: l.ID}}
	case driver.AccessListAsset, driver.SecurityGroupAsset:
	}
	for _, operation := range operations {
		if _, err := product.Apply(ctx, ownerOf(l.kind, l.run, serviceName(l.kind)), instance, operation); err != nil {
			return err
		}
	}
	return nil
}

// outcome takes the reason why the sweep ended early, if it did.
func (s *sweep) outcome(cutShort error) *Cleanup {
	cleanup := &Cleanup{Resources: []Resource{}, Errors: []string{}}
	for _, name := range slices.Sorted(maps.Keys(s.failures)) {
		cleanup.Errors = append(cleanup.Errors, fmt.Sprintf("search for %s: %v", name, s.failures[name]))
	}
	if cutShort != nil {
		cleanup.Errors = append(cleanup.Errors, "the clean-up ended early: "+cutShort.Error())
	}
	cleanup.Complete = len(cleanup.Errors) == 0
	for _, key := range slices.Sorted(maps.Keys(s.known)) {
		l := s.known[key]
		resource := Resource{Run: l.run, Type: fmt.Sprint(l.kind, " ", l.Type), ID: l.ID, Deleted: l.gone()}
		if !resource.Deleted {
			resource.Error = l.err.Error()
			cleanup.Complete = false
		}
		cleanup.Resources = append(cleanup.Resources, resource)
	}
	slices.SortStableFunc(cleanup.Resources, func(a, b Resource) int { return cmp.Compare(a.Run, b.Run) })
	return cleanup
}
