package dnsnames

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/pvtz"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
)

const webName = "web.shop.svc"

// randomValues is what a zone could hold at one name: nothing, a CNAME, or addresses.
func randomValues(random *rand.Rand) (entries []pvtz.Entry) {
	if random.IntN(3) == 0 {
		return []pvtz.Entry{{Name: webName, Type: pvtz.CNAME, Value: fmt.Sprintf("nlb-%d.example", random.IntN(2))}}
	}
	addresses := []string{"10.0.0.1", "10.0.0.2", "10.0.0.3", "fd00::1", "fd00::2"}
	return addressEntries(webName, lists.Only(addresses, func(string) bool { return random.IntN(2) == 0 }))
}

func balancerAt(entries []pvtz.Entry) *v1.Service {
	web := service("web", "", 0, "")
	web.Spec.Type = v1.ServiceTypeLoadBalancer
	for _, entry := range entries {
		ingress := v1.LoadBalancerIngress{IP: entry.Value}
		if entry.Type == pvtz.CNAME {
			ingress = v1.LoadBalancerIngress{Hostname: entry.Value}
		}
		web.Status.LoadBalancer.Ingress = append(web.Status.LoadBalancer.Ingress, ingress)
	}
	return web
}

func answers(book *Book) (entries []pvtz.Entry) {
	for _, record := range book.records[webName] {
		if !record.Disabled {
			entries = append(entries, record.Entry)
		}
	}
	return sorted(entries)
}

// play makes the changes of a plan, of which some fail, and checks each state that the name passes through.
func play(t *testing.T, book *Book, random *rand.Rand) {
	t.Helper()
	failed := false
	for _, change := range book.Plan(webName).Changes {
		if failed && change.Waits {
			continue
		}
		if random.IntN(4) == 0 {
			failed = true
			continue
		}
		resolved := len(answers(book)) > 0
		if change.Verb != Add && !book.isMarked(change.Old) {
			t.Fatalf("%s touches a foreign record", change)
		}
		book.Remove(change.Old)
		if change.Verb != Delete {
			record := change.New
			record.ID = random.Int64()
			if slices.ContainsFunc(answers(book), record.Excludes) {
				t.Fatalf("%s stands beside %v", change, answers(book))
			}
			book.Put(record)
		}
		if resolved && len(answers(book)) == 0 {
			t.Fatalf("%s leaves the name without an answer", change)
		}
	}
}

func TestAnyZoneConvergesWithoutAGap(t *testing.T) {
	for seed := range uint64(3000) {
		random := rand.New(rand.NewPCG(seed, 0))
		var records []pvtz.Record
		for _, entry := range randomValues(random) {
			for range 1 + random.IntN(5)/4 {
				records = append(records, pvtz.Record{
					Entry: entry, ID: random.Int64(), TTL: 30 * (1 + random.IntN(2)), Disabled: random.IntN(8) == 0,
					Remark: []string{ourRemark, OfficialRemark}[random.IntN(2)],
				})
			}
		}
		want := sorted(randomValues(random))
		if len(want) == 0 {
			continue
		}
		book := bookOf(testZone, records, balancerAt(want))
		for range 30 {
			play(t, book, random)
		}
		if left := book.Plan(webName).Changes; len(left) > 0 || !slices.Equal(answers(book), want) || len(book.records[webName]) != len(want) {
			t.Fatalf("seed %d ends with %v and the plan %v; want %v", seed, book.records[webName], left, want)
		}
	}
}
