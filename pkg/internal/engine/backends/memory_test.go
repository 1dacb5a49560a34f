package backends_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/backends"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

const (
	quota   = 12
	batch   = 4
	lag     = 40 * time.Second
	recheck = 10 * time.Second
)

// ours is the description of the owner's members.
const ours = "ours"

// testNaming gives the owner every group, and the members that are described as its own.
type testNaming struct{ model.Naming }

func (testNaming) Owns(_ model.Owner, text string) bool { return text != "" }
func (testNaming) Shorten(text string, _ int) string    { return text }

// balancer has what is wanted, what the cloud holds, and the memory between them.
type balancer struct {
	*backends.Memory
	wanted   *model.Balancer
	observed *model.Observed
}

// newBalancer has one set, with an empty group, for each list of backends.
func newBalancer(sets ...[]model.Backend) *balancer {
	traits := model.Traits{Rules: setting.NewRules(), MaxNameLength: 80, BackendQuota: quota, BatchSize: batch}
	b := &balancer{
		Memory:   backends.NewMemory(traits, backends.Timing{Lag: lag, Recheck: recheck}),
		wanted:   &model.Balancer{Owner: model.Owner{Naming: testNaming{}}},
		observed: &model.Observed{},
	}
	for i, list := range sets {
		name := fmt.Sprint("group-", i)
		b.wanted.Sets = append(b.wanted.Sets, model.BackendSet{Name: name, Backends: list})
		b.observed.Groups = append(b.observed.Groups, model.Group{ID: name, Name: name})
	}
	return b
}

func nodes(count int) (list []model.Backend) {
	for i := range count {
		list = append(list, model.Backend{Name: fmt.Sprint("node-", i), InstanceID: fmt.Sprint("i-", i), Port: 80, Weight: 100})
	}
	return list
}

func pod(name, address string) model.Backend {
	return model.Backend{Name: name, UID: name, IP: address, Port: 80, Weight: 100}
}

func membersFor(list []model.Backend) (members []model.Member) {
	for _, backend := range list {
		members = append(members, model.Member{Target: backend.Target(false), Weight: backend.Weight, Description: ours})
	}
	return members
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	diff := cmp.Diff(want, got, cmpopts.EquateEmpty())
	if diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
