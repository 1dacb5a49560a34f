package products

import (
	"slices"
	"strings"
	"testing"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
)

func TestEachProductIsComplete(t *testing.T) {
	for _, p := range All() {
		if p.Version == "" || p.Host == nil || p.ReadRate.Calls == 0 || p.WriteRate.Calls == 0 || len(p.Actions) == 0 {
			t.Errorf("%s lacks its version, host, rates or actions", p.Name)
		}
		if p.EndpointVariable != strings.ToUpper(p.Name)+"_ENDPOINT" {
			t.Errorf("%s has the variable %q", p.Name, p.EndpointVariable)
		}
		for i, action := range p.Actions {
			if action.Product() != p.Name || slices.Index(p.Actions, action) != i {
				t.Errorf("%s lists %s twice, or in place of another product", p.Name, action)
			}
		}
		for action := range p.Details {
			if !slices.Contains(p.Actions, action) {
				t.Errorf("%s has details of %s, which is not among its actions", p.Name, action)
			}
		}
	}
}

func TestDocumentedRates(t *testing.T) {
	for action, want := range map[openapi.Action]string{
		"slb:DescribeLoadBalancers":         "3000/m",
		"slb:AddVServerGroupBackendServers": "90/m",
		"slb:CreateLoadBalancer":            "60/m",
		"slb:UntagResources":                "5/s",
		"nlb:ListListeners":                 "20/s",
		"nlb:GetListenerHealthStatus":       "10/s",
		"nlb:CreateListener":                "200/m",
		"nlb:CreateLoadBalancer":            "100/m",
		"vpc:CreateRouteEntries":            "300/m",
		"ecs:DescribeInstances":             "1000/m",
		"cas:UploadUserCertificate":         "10/s",
		"cas:GetUserCertificateDetail":      "100/s",
	} {
		product := All()[slices.Index(All().Names(), action.Product())]
		rate, _ := openapi.ParseRate(want)
		if got := product.Rate(action); got != rate {
			t.Errorf("%s has the rate %v, want %s", action, got, want)
		}
	}
}
