package services_test

import (
	"strings"
	"testing"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

func eachKind(t *testing.T, test func(*testing.T, alibaba.Kind)) {
	for _, kind := range []alibaba.Kind{alibaba.CLB, alibaba.NLB} {
		t.Run(string(kind), func(t *testing.T) { test(t, kind) })
	}
}

func TestANameLeadsBackToItsService(t *testing.T) {
	official := map[alibaba.Kind]string{alibaba.CLB: "k8s/80/web/shop/c1", alibaba.NLB: "k8s.80.TCP.web.shop.c1"}
	eachKind(t, func(t *testing.T, kind alibaba.Kind) {
		owner := services.Owner(kind, "shop", "web", "c1", "a1")
		equal(t, "name", services.Name(kind, owner, "80", setting.TCP), official[kind])
		parsed, ok := owner.Naming.Parse(official[kind])
		equal(t, "parsed", ok, true)
		equal(t, "owner", parsed.String()+" in "+parsed.ClusterID, "Service shop/web in c1")
	})
}

func TestWhoOwnsAName(t *testing.T) {
	eachKind(t, func(t *testing.T, kind alibaba.Kind) {
		name := services.Name(kind, services.Owner(kind, "shop", "web", "c1", "a1"), "80", setting.TCP)
		otherKind := map[alibaba.Kind]alibaba.Kind{alibaba.CLB: alibaba.NLB, alibaba.NLB: alibaba.CLB}[kind]
		for who, row := range map[string]struct {
			owner model.Owner
			owns  bool
		}{
			"the Service":                  {services.Owner(kind, "shop", "web", "c1", "a1"), true},
			"its successor of that name":   {services.Owner(kind, "shop", "web", "c1", "a2"), true},
			"one with a shorter name":      {services.Owner(kind, "shop", "we", "c1", "a1"), false},
			"one in another namespace":     {services.Owner(kind, "blog", "web", "c1", "a1"), false},
			"one in another cluster":       {services.Owner(kind, "shop", "web", "c11", "a1"), false},
			"its balancer of another kind": {services.Owner(otherKind, "shop", "web", "c1", "a1"), false},
		} {
			equal(t, who, row.owner.Owns(name), row.owns)
		}
		owner := services.Owner(kind, "shop", "web", "c1", "a1")
		for _, text := range []string{"", "made by hand", "k8s", "x" + name, name + "x"} {
			equal(t, "owns "+text, owner.Owns(text), false)
		}
	})
}

func TestALongNameIsShortenedAndStaysItsOwners(t *testing.T) {
	const limit = 80
	long := strings.Repeat("n", 62)
	eachKind(t, func(t *testing.T, kind alibaba.Kind) {
		owner := services.Owner(kind, long+"s", long+"a", "c1", "a1")
		name := services.Name(kind, owner, "30080", setting.TCP)
		short := owner.Naming.Shorten(name, limit)
		equal(t, "fits", len(short) <= limit, true)
		equal(t, "owned", owner.Owns(short), true)
		equal(t, "a name that just fits", owner.Naming.Shorten(name, len(name)), name)
		equal(t, "a text that is no name", owner.Naming.Shorten(long+long, limit), long+long)
		parsed, _ := owner.Naming.Parse(short)
		equal(t, "known to be shortened", services.IsShortened(parsed), true)
		for who, other := range map[string]model.Owner{
			"a Service that differs in the part cut off":   services.Owner(kind, long+"s", long+"b", "c1", "a1"),
			"a namespace that differs in the part cut off": services.Owner(kind, long+"t", long+"a", "c1", "a1"),
			"another cluster": services.Owner(kind, long+"s", long+"a", "c2", "a1"),
		} {
			equal(t, who, other.Owns(short), false)
		}
	})
}

// gatewayNaming is the scheme of a second kind of owner.
type gatewayNaming struct{ model.Naming }

func (gatewayNaming) Owns(owner model.Owner, text string) bool {
	return text == "k8s-gateway/80/"+owner.Name+"/"+owner.Namespace+"/"+owner.ClusterID
}

func TestOwnersOfTwoKindsAndOneNameShareNothing(t *testing.T) {
	eachKind(t, func(t *testing.T, kind alibaba.Kind) {
		service := services.Owner(kind, "shop", "web", "c1", "a1")
		borrower := service
		borrower.Kind = "Gateway"
		gateway := borrower
		gateway.Naming = gatewayNaming{}
		owns := func(owner model.Owner, text string) [3]bool {
			return [3]bool{
				owner.OwnsListener(model.Listener{Description: text}),
				owner.OwnsGroup(model.Group{Name: text}),
				owner.OwnsMember(model.Member{Description: text}),
			}
		}
		all, none := [3]bool{true, true, true}, [3]bool{}
		ofService := services.Name(kind, service, "80", setting.TCP)
		const ofGateway = "k8s-gateway/80/web/shop/c1"
		equal(t, "the Service, of its own", owns(service, ofService), all)
		equal(t, "the Gateway, of its own", owns(gateway, ofGateway), all)
		equal(t, "the Service, of the Gateway's", owns(service, ofGateway), none)
		equal(t, "the Gateway, of the Service's", owns(gateway, ofService), none)
		equal(t, "a Gateway that borrows the Service's scheme", owns(borrower, ofService), none)
	})
}
