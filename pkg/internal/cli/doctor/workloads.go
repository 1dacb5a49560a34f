package doctor

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/preview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/terminal"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/workload"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/gatewayview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/nodeinfo"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/endpoints"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/gateways"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/reconcile"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

// checkWorkloads looks at the pods behind our Services and Gateways. It only warns, as the controller works without any of this.
func (c *cloudDoctor) checkWorkloads(ctx context.Context) {
	listing, err := preview.List(ctx, c.Client, c.WorkloadsIn)
	if err != nil {
		c.note(Skipped, "", "the Services could not be read: %v", err)
		return
	}
	before := len(c.checks)
	fronts := c.readFronts(ctx, listing)
	checked := 0
	for _, namespace := range slices.Sorted(maps.Keys(fronts)) {
		checked += c.checkNamespace(ctx, namespace, fronts[namespace])
	}
	if len(c.checks) == before {
		c.note(OK, "", "nothing is missing in the %s behind the controller's balancers", terminal.Count(checked, "workload"))
	}
}

// frontIndex goes by namespace. Each Service is there once, however many balancers lead to it.
type frontIndex map[string][]workload.Front

func (f frontIndex) addFeed(feed services.Feed) {
	namespace := feed.Service.Namespace
	if i := slices.IndexFunc(f[namespace], func(front workload.Front) bool { return front.Service.Name == feed.Service.Name }); i >= 0 {
		f[namespace][i].Join(feed.Mode, feed.Port)
		return
	}
	f[namespace] = append(f[namespace], workload.Front{Service: feed.Service, Mode: feed.Mode, Routed: []v1.ServicePort{feed.Port}})
}

// policies returns the policy of a namespace, which may choose the backends. It is nil for one that cannot be read.
func (c *cloudDoctor) policies(ctx context.Context) func(namespace string) *services.Policy {
	base := services.PolicyOf(c.cloud.Settings)
	base.VPCRanges = func() []netip.Prefix { return c.vpcRanges }
	known := map[string]*services.Policy{}
	return func(namespace string) *services.Policy {
		if policy, asked := known[namespace]; asked {
			return policy
		}
		policy, err := reconcile.WithFreshNamespace(ctx, c.Client, base, namespace)
		known[namespace] = &policy
		if err != nil {
			c.note(Skipped, "", "%v", err)
			known[namespace] = nil
		}
		return known[namespace]
	}
}

func (c *cloudDoctor) readFronts(ctx context.Context, listing *preview.Listing) frontIndex {
	found, products, policyOf := frontIndex{}, services.Products(0), c.policies(ctx)
	for _, service := range listing.Services {
		if service.Spec.Type != v1.ServiceTypeLoadBalancer || policyOf(service.Namespace) == nil {
			continue
		}
		policy := policyOf(service.Namespace)
		if kind := policy.Select(service).Serving(); kind != "" {
			front := workload.Front{Service: service, Mode: policy.BuildAlone(products[kind], service).Mode}
			found[service.Namespace] = append(found[service.Namespace], front)
		}
	}
	if !c.GatewayAPI {
		return found
	}
	all, err := preview.ReadGateways(ctx, gatewayview.Clients{Core: c.Client, Gateway: c.Gateways})
	if err != nil {
		c.note(Skipped, "", "the backends of Gateways are left out: %v", err)
		return found
	}
	for _, standIn := range all.StandIns() {
		policy := policyOf(standIn.Namespace)
		if policy == nil {
			continue
		}
		routing := gateways.Resolve(standIn, all.Objects).Routing(listing)
		for _, feed := range policy.BuildRouted(products[alibaba.NLB], standIn, routing).Feeds {
			if feed.Mode != "" {
				found.addFeed(feed)
			}
		}
	}
	return found
}

// checkNamespace returns how many workloads are behind the Services.
func (d *doctor) checkNamespace(ctx context.Context, namespace string, fronts []workload.Front) (checked int) {
	pods, err := workload.ListPods(ctx, d.Client, namespace)
	if err != nil {
		d.note(Skipped, "", "%v", err)
		return 0
	}
	// Whoever may not read the namespace gets the advice for one without injection, which is never wrong to follow.
	object, err := d.Client.CoreV1().Namespaces().Get(ctx, namespace, metav1.GetOptions{})
	injected := err == nil && workload.AsksForGates(object.Labels)

	for _, front := range fronts {
		d.checkTargets(front, workload.Selected(front.Service, pods))
	}
	virtual := d.virtualNodes()
	for _, w := range workload.Of(behindAny(fronts, pods)) {
		checked++
		seen := slices.Clone(fronts)
		for i := range seen {
			if virtual[w.Pod.Spec.NodeName] {
				seen[i].Mode = endpoints.PodMode
			}
			// The webhook gives a gate only to a pod that is made after its Service.
			seen[i].GateInjected = injected && !seen[i].Service.CreationTimestamp.Before(&w.Pod.CreationTimestamp)
		}
		for _, advice := range workload.Advise(w, seen) {
			if injected && advice.Reason == workload.MissingReadinessGate {
				advice.Remedy = "the namespace asks for gates, so check that gateInjection is on and restart the pods; or " + advice.Remedy
			}
			d.checks = append(d.checks, Check{Name: d.name, Status: Warning, Message: "in " + namespace + ", " + advice.Message,
				Remedy: advice.Remedy, YAML: strings.Join(advice.Lines, "\n")})
		}
	}
	return checked
}

func (d *doctor) virtualNodes() map[string]bool {
	virtual := map[string]bool{}
	for i := range d.nodes {
		virtual[d.nodes[i].Name] = nodeinfo.IsVirtual(&d.nodes[i])
	}
	return virtual
}

func behindAny(fronts []workload.Front, pods []*v1.Pod) (behind []*v1.Pod) {
	for _, front := range fronts {
		behind = append(behind, workload.Selected(front.Service, pods)...)
	}
	return behind
}

func (d *doctor) checkTargets(front workload.Front, pods []*v1.Pod) {
	service := front.Service
	for i, stated := range service.Spec.Ports {
		port, undeclared := workload.CheckTarget(service, i, pods)
		if !undeclared || !front.Uses(stated) {
			continue
		}
		remedy := "correct " + port.Field + ", or declare the port in the container that serves it"
		d.note(Warning, remedy, "in the Service %s/%s, %s", service.Namespace, service.Name, port.Message)
	}
}
