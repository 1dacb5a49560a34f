package services_test

import (
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

func TestSelect(t *testing.T) {
	type edit = func(*v1.Service)
	annotated := func(key setting.Key, value string) edit {
		return func(s *v1.Service) { metav1.SetMetaDataAnnotation(&s.ObjectMeta, annotation.Of(key), value) }
	}
	class := func(name string) edit { return func(s *v1.Service) { s.Spec.LoadBalancerClass = &name } }
	has := func(kind alibaba.Kind) edit {
		return func(s *v1.Service) { s.Finalizers = append(s.Finalizers, applied.Finalizer(kind)) }
	}
	at := func(ingress v1.LoadBalancerIngress) edit {
		return func(s *v1.Service) { s.Status.LoadBalancer.Ingress = []v1.LoadBalancerIngress{ingress} }
	}
	address := at(v1.LoadBalancerIngress{IP: "203.0.113.1"})
	nlbName := at(v1.LoadBalancerIngress{Hostname: "nlb-1.cn-hangzhou.nlb.aliyuncs.com"})
	clusterIP := func(s *v1.Service) { s.Spec.Type = v1.ServiceTypeClusterIP }
	deleted := func(s *v1.Service) { s.DeletionTimestamp = new(metav1.Now()) }
	handedOver := func(s *v1.Service) {
		metav1.SetMetaDataAnnotation(&s.ObjectMeta, "service.beta.kubernetes.io/class", "other")
	}
	asksNLB := annotated(annotation.KindKey, "nlb")

	const clb, nlb = alibaba.CLB, alibaba.NLB
	serves := func(kind alibaba.Kind) services.Selection {
		return services.Selection{{Kind: kind, Role: services.Serving}}
	}
	keeps := func(kind alibaba.Kind) services.Selection {
		return services.Selection{{Kind: kind, Role: services.Kept}}
	}
	drops := func(kind alibaba.Kind) services.Selection {
		return services.Selection{{Kind: kind, Role: services.Leaving}}
	}
	var plain services.Policy
	nlbByDefault := services.Policy{Defaults: setting.Settings{annotation.KindKey: "nlb"}}
	typeGate := services.Policy{TypeAnnotation: true}

	for name, row := range map[string]struct {
		policy services.Policy
		edits  []edit
		want   services.Selection
	}{
		"a plain Service":               {plain, nil, serves(clb)},
		"the class of an NLB":           {plain, []edit{class(services.NLBClass)}, serves(nlb)},
		"the kind annotation":           {plain, []edit{asksNLB}, serves(nlb)},
		"the type annotation, no gate":  {plain, []edit{annotated(annotation.TypeKey, "nlb")}, serves(clb)},
		"the type annotation, its gate": {typeGate, []edit{annotated(annotation.TypeKey, "nlb")}, serves(nlb)},

		"the cluster's default":            {nlbByDefault, nil, serves(nlb)},
		"the Service overrides it":         {nlbByDefault, []edit{annotated(annotation.KindKey, "clb")}, serves(clb)},
		"so does a CLB to reuse":           {nlbByDefault, []edit{annotated(annotation.ID, "lb-1")}, serves(clb)},
		"so does a CLB that serves":        {nlbByDefault, []edit{has(clb), address}, serves(clb)},
		"an NLB outlasts the default":      {plain, []edit{has(nlb), nlbName}, serves(nlb)},
		"a host name tells without a mark": {plain, []edit{nlbName}, serves(nlb)},

		"another type":       {plain, []edit{clusterIP}, nil},
		"another class":      {plain, []edit{class("example.com/lb")}, nil},
		"another controller": {plain, []edit{handedOver}, nil},
		"a tunnel":           {plain, []edit{annotated("tunnel-type", "tunnel"), has(clb)}, nil},

		"deleted":                                {plain, []edit{has(nlb), nlbName, deleted}, drops(nlb)},
		"deleted before its first sync":          {plain, []edit{deleted}, nil},
		"no longer a LoadBalancer":               {plain, []edit{has(clb), address, clusterIP}, drops(clb)},
		"deleted with both kinds":                {plain, []edit{has(clb), has(nlb), deleted}, append(drops(clb), drops(nlb)...)},
		"another kind, before it has an address": {plain, []edit{has(clb), asksNLB}, append(drops(clb), serves(nlb)...)},
		"another kind, once it has an address":   {plain, []edit{has(clb), address, asksNLB}, keeps(clb)},
		"handed over, before it has an address":  {plain, []edit{has(clb), handedOver}, drops(clb)},
		"handed over, once it has an address":    {plain, []edit{has(clb), address, handedOver}, keeps(clb)},
	} {
		service := &v1.Service{Spec: v1.ServiceSpec{Type: v1.ServiceTypeLoadBalancer}}
		for _, change := range row.edits {
			change(service)
		}
		equal(t, name, row.policy.Select(service), row.want)
	}
}
