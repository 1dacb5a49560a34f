package clusterid_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/config"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/preflight/clusterid"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

func checker(r *rig.Rig, id string) clusterid.Checker {
	r.CatchUp()
	return clusterid.Checker{
		Client: r.Client, Policy: services.PolicyOf(config.Settings{ClusterID: id}),
		Products: services.Products(0), Engines: map[alibaba.Kind]*engine.Engine{alibaba.CLB: r.Reconciler.Engine(alibaba.CLB), alibaba.NLB: r.Reconciler.Engine(alibaba.NLB)},
	}
}

func expectInUse(t *testing.T, err error, want string) {
	t.Helper()
	changed, ok := errors.AsType[*clusterid.ChangedError](err)
	if !ok || changed.InUse != want {
		t.Fatalf("got the error %v, want one that says that %s is in use", err, want)
	}
}

func usersCLB(r *rig.Rig) (id, group string) {
	id = r.Console(sim.ProductSLB, "CreateLoadBalancer", "InstanceChargeType", "PayByCLCU").Text("LoadBalancerId")
	return id, r.Console(sim.ProductSLB, "CreateVServerGroup", "LoadBalancerId", id).Text("VServerGroupId")
}

func TestFirstStartLearnsTheIDFromTheCloud(t *testing.T) {
	t.Parallel()
	for name, service := range map[string]func(*rig.Rig) *v1.Service{
		"own CLB": func(*rig.Rig) *v1.Service { return rig.Service(alibaba.CLB, "web") },
		"own NLB": func(*rig.Rig) *v1.Service { return rig.Service(alibaba.NLB, "web") },
		"listener on a reused CLB": func(r *rig.Rig) *v1.Service {
			id, _ := usersCLB(r)
			return rig.Service(alibaba.CLB, "web", rig.Annotate("id", id, "force-override-listeners", "true"))
		},
		"pods in a shared group": func(r *rig.Rig) *v1.Service {
			id, group := usersCLB(r)
			web := rig.Service(alibaba.CLB, "web", rig.ENI, rig.Annotate("id", id, "vgroup-port", group+":80"))
			r.SetEndpoints(web, r.Pod("node-1", "10.1.0.1"))
			return web
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rig.Bubble(t, rig.Options{Nodes: 1}, func(t *testing.T, r *rig.Rig) {
				r.Create(service(r))
				err := checker(r, "other").Check(t.Context())
				expectInUse(t, err, rig.ClusterID)
				if !strings.Contains(err.Error(), "of default/web shows") {
					t.Errorf("the error does not name the Service: %v", err)
				}

				r.Cloud.ResetCalls()
				r.Must(checker(r, rig.ClusterID).Check(t.Context()))
				if calls := r.Cloud.Count(); calls != 0 {
					t.Errorf("a later start made %d cloud calls", calls)
				}
			})
		})
	}
}

func TestNamesakeInAnotherClusterIsNoEvidence(t *testing.T) {
	t.Parallel()
	rig.Bubble(t, rig.Options{Nodes: 1}, func(t *testing.T, blue *rig.Rig) {
		id, group := usersCLB(blue)
		shared := rig.Annotate("id", id, "vgroup-port", group+":80")
		blue.Create(rig.Service(alibaba.CLB, "web", shared, rig.Annotate("force-override-listeners", "true")))

		green := blue.Beside(rig.Options{NoController: true})
		green.Create(rig.Service(alibaba.CLB, "web", shared, func(web *v1.Service) {
			web.Status.LoadBalancer.Ingress = []v1.LoadBalancerIngress{{IP: blue.Cloud.CLBs()[0].Address}}
		}))
		greenChecker := checker(blue, "green")
		greenChecker.Client = green.Client
		green.Must(greenChecker.Check(t.Context()))
	})
}

func TestUnreadableCloudRecordsNothing(t *testing.T) {
	t.Parallel()
	rig.Bubble(t, rig.Options{Nodes: 1}, func(t *testing.T, r *rig.Rig) {
		r.Create(rig.Service(alibaba.CLB, "web"))
		r.Cloud.Deny("slb:Describe*")
		err := checker(r, "other").Check(t.Context())
		if err == nil || !strings.Contains(err.Error(), "RAM permission") {
			t.Fatalf("got the error %v, want the missing permission", err)
		}
		r.Cloud.Deny()
		expectInUse(t, checker(r, "other").Check(t.Context()), rig.ClusterID)
	})
}

func TestOnlyAWriterRecords(t *testing.T) {
	t.Parallel()
	rig.Bubble(t, rig.Options{}, func(t *testing.T, r *rig.Rig) {
		dryRun := checker(r, "tried")
		dryRun.ReadOnly = true
		r.Must(dryRun.Check(t.Context()))
		r.Must(checker(r, "first").Check(t.Context()))
		expectInUse(t, dryRun.Check(t.Context()), "first")
		expectInUse(t, clusterid.CheckRecord(t.Context(), r.Client, "second"), "first")
	})
}

func TestRoleWithoutLeasesStillComparesWithTheCloud(t *testing.T) {
	t.Parallel()
	rig.Bubble(t, rig.Options{Nodes: 1}, func(t *testing.T, r *rig.Rig) {
		r.Create(rig.Service(alibaba.CLB, "web"))
		r.Client.PrependReactor("*", "leases", func(action clienttesting.Action) (bool, runtime.Object, error) {
			return true, nil, apierrors.NewForbidden(action.GetResource().GroupResource(), metav1.NamespaceSystem, errors.New("not in the role"))
		})
		r.Must(checker(r, rig.ClusterID).Check(t.Context()))
		expectInUse(t, checker(r, "other").Check(t.Context()), rig.ClusterID)
	})
}

func companionChecker(r *rig.Rig, id string) clusterid.Checker {
	c := checker(r, id)
	c.Policy.Companion = true
	return c
}

func TestACompanionVouchesOnlyForItsOwnBalancers(t *testing.T) {
	t.Parallel()
	rig.Bubble(t, rig.Options{Nodes: 1}, func(t *testing.T, r *rig.Rig) {
		r.Create(rig.Service(alibaba.CLB, "official"))
		r.Must(companionChecker(r, "trial").Check(t.Context()))
		expectInUse(t, clusterid.CheckCompanionRecord(t.Context(), r.Client, "other"), "trial")
		if err := companionChecker(r, "other").Check(t.Context()); err == nil || !strings.Contains(err.Error(), "lease alicloud-ccm-companion-cluster-id") {
			t.Errorf("the error does not say how to change the companion's record: %v", err)
		}

		// With balancers under two ids, a full installation would lose track of some under either.
		r.StartWith(func(s *rig.Settings) { s.ClusterID, s.Companion = "trial", true })
		trial := r.Create(rig.Service(alibaba.CLB, "trial", rig.OwnClass(alibaba.CLB)))
		for _, id := range []string{"trial", rig.ClusterID} {
			err := checker(r, id).Check(t.Context())
			expectInUse(t, err, rig.ClusterID)
			if !strings.Contains(err.Error(), "two ids") {
				t.Errorf("the error does not name the cause: %v", err)
			}
		}
		r.DeleteAndWait(trial)
		r.Must(checker(r, rig.ClusterID).Check(t.Context()))
	})
}

func TestAFullInstallationLearnsTheIDFromACompanionsBalancers(t *testing.T) {
	t.Parallel()
	rig.Bubble(t, rig.Options{Nodes: 1}, func(t *testing.T, r *rig.Rig) {
		r.Create(rig.Service(alibaba.NLB, "web", rig.OwnClass(alibaba.NLB)))
		expectInUse(t, companionChecker(r, "other").Check(t.Context()), rig.ClusterID)
		expectInUse(t, checker(r, "other").Check(t.Context()), rig.ClusterID)
	})
}

func TestNewBalancerOfAMoveShowsTheID(t *testing.T) {
	rig.Run(t, rig.CLB, rig.Options{Nodes: 1}, func(r *rig.Rig) {
		web := r.AwaitReady(r.CreateWithPods("web", r.PodsOn("node-1"), rig.Annotate("delete-protection", "off")))
		old := r.BalancerID(web)
		r.Update(web, rig.Move(rig.NLB))
		r.AwaitPhase(web, "Switched")
		r.DeleteBalancer(old)
		r.Rest()
		expectInUse(r.T.(*testing.T), checker(r, "other").Check(r.T.Context()), rig.ClusterID)
	})
}

func TestFirstStartLearnsTheIDFromAGateway(t *testing.T) {
	rig.Run(t, rig.NLB, rig.Options{Nodes: 1, Gateways: true}, func(r *rig.Rig) {
		r.Open(rig.Gateway("edge.example", rig.Listen("TCP", 80)))
		r.Rest()
		other := checker(r, "other")
		other.Gateways = r.GatewayClient
		err := other.Check(r.T.Context())
		if !rig.Mentions(fmt.Sprint(err), `uses "`+rig.ClusterID+`"`, "of default/gateway/edge.example shows") {
			r.T.Errorf("got the error %v, want one that names the id in use and the Gateway", err)
		}
		r.Must(checker(r, rig.ClusterID).Check(r.T.Context()))
	})
}
