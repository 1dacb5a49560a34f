package products

import (
	"testing"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/cas"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/credential"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
)

func TestDefaultEndpointsAreHostsThatTheVendorLists(t *testing.T) {
	const public, inVPC = true, false
	for _, c := range []struct {
		product, region string
		public          bool
		want            string
	}{
		{"slb", "cn-beijing", inVPC, "slb-vpc.cn-beijing"},
		{"slb", "cn-beijing", public, "slb.cn-beijing"},
		{"slb", "cn-hangzhou", inVPC, "slb-vpc.cn-hangzhou"},
		{"slb", "cn-hangzhou", public, "slb"},
		{"slb", "cn-shanghai-finance-1", public, "slb"},
		{"slb", "cn-hangzhou-finance", inVPC, "slb"},
		{"nlb", "cn-hangzhou", public, "nlb.cn-hangzhou"},
		{"ecs", "cn-hangzhou", public, "ecs.cn-hangzhou"},
		{"ecs", "cn-hangzhou-finance", inVPC, "ecs"},
		{"vpc", "cn-north-2-gov-1", public, "vpc"},
		{"sts", "cn-shenzhen-finance-1", public, "sts"},
		{"sts", "cn-shenzhen-finance-1", inVPC, "sts-vpc.cn-shenzhen-finance-1"},
		{"cas", "cn-beijing", inVPC, "cas"},
		{"cas", "cn-hongkong", public, "cas"},
		{"cas", "eu-central-1", inVPC, "cas.ap-southeast-1"},
		{"cas", "us-west-1", public, "cas.ap-southeast-1"},
	} {
		got := credential.STS().Host(c.region, c.public)
		if c.product != "sts" {
			client := newClient(t, openapi.Options{Region: c.region, PublicNetwork: c.public})
			got = *client.SDKConfig(c.product).Endpoint
		}
		if got != c.want+".aliyuncs.com" {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestEachCertificateStoreHasItsHost(t *testing.T) {
	const hangzhou, singapore = "cas.aliyuncs.com", "cas.ap-southeast-1.aliyuncs.com"
	given := map[string]string{"cas": "127.0.0.1:1"}
	for name, c := range map[string]struct {
		options openapi.Options
		// want has the host for uploads, and those for an id of Hangzhou, of Singapore and of a region without a store.
		want [4]string
	}{
		"China":             {openapi.Options{Region: "cn-beijing"}, [4]string{hangzhou, hangzhou, singapore, ""}},
		"elsewhere":         {openapi.Options{Region: "eu-west-1"}, [4]string{singapore, hangzhou, singapore, ""}},
		"a chosen store":    {openapi.Options{Region: "cn-beijing", Homes: map[string]string{"cas": cas.SingaporeStore}}, [4]string{singapore, hangzhou, singapore, ""}},
		"a chosen endpoint": {openapi.Options{Region: "cn-beijing", Endpoints: given}, [4]string{"127.0.0.1:1", "127.0.0.1:1", "", ""}},
	} {
		client := newClient(t, c.options)
		got := [4]string{client.Endpoint("cas", client.RegionOf("cas"))}
		for i, store := range []string{cas.HangzhouStore, cas.SingaporeStore, "cn-beijing"} {
			got[i+1] = client.Endpoint("cas", store)
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
