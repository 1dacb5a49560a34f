package openapi

import "testing"

func TestDefaultEndpointsAreHostsThatTheVendorLists(t *testing.T) {
	const public, inVPC = true, false
	for _, c := range []struct {
		product, region string
		public          bool
		want            string
	}{
		{ProductSLB, "cn-beijing", inVPC, "slb-vpc.cn-beijing"},
		{ProductSLB, "cn-beijing", public, "slb.cn-beijing"},
		{ProductSLB, "cn-hangzhou", inVPC, "slb-vpc.cn-hangzhou"},
		{ProductSLB, "cn-hangzhou", public, "slb"},
		{ProductSLB, "cn-shanghai-finance-1", public, "slb"},
		{ProductSLB, "cn-hangzhou-finance", inVPC, "slb"},
		{ProductNLB, "cn-hangzhou", public, "nlb.cn-hangzhou"},
		{ProductECS, "cn-hangzhou", public, "ecs.cn-hangzhou"},
		{ProductECS, "cn-hangzhou-finance", inVPC, "ecs"},
		{ProductVPC, "cn-north-2-gov-1", public, "vpc"},
		{"sts", "cn-shenzhen-finance-1", public, "sts"},
		{"sts", "cn-shenzhen-finance-1", inVPC, "sts-vpc.cn-shenzhen-finance-1"},
		{ProductCAS, "cn-beijing", inVPC, "cas"},
		{ProductCAS, "cn-hongkong", public, "cas"},
		{ProductCAS, "eu-central-1", inVPC, "cas.ap-southeast-1"},
		{ProductCAS, "us-west-1", public, "cas.ap-southeast-1"},
	} {
		if got := DefaultEndpoint(c.product, c.region, c.public); got != c.want+".aliyuncs.com" {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestEachCertificateStoreHasItsHost(t *testing.T) {
	const hangzhou, singapore = "cas.aliyuncs.com", "cas.ap-southeast-1.aliyuncs.com"
	given := map[string]string{ProductCAS: "127.0.0.1:1"}
	for name, c := range map[string]struct {
		options Options
		// want has the host for uploads, and those for an id of Hangzhou, of Singapore and of a region without a store.
		want [4]string
	}{
		"China":             {Options{Region: "cn-beijing"}, [4]string{hangzhou, hangzhou, singapore, ""}},
		"elsewhere":         {Options{Region: "eu-west-1"}, [4]string{singapore, hangzhou, singapore, ""}},
		"a chosen store":    {Options{Region: "cn-beijing", CertificateStore: SingaporeStore}, [4]string{singapore, hangzhou, singapore, ""}},
		"a chosen endpoint": {Options{Region: "cn-beijing", Endpoints: given}, [4]string{"127.0.0.1:1", "127.0.0.1:1", "", ""}},
	} {
		g := &Client{options: c.options}
		got := [4]string{g.endpoint(ProductCAS)}
		for i, store := range []string{HangzhouStore, SingaporeStore, "cn-beijing"} {
			got[i+1], _ = g.storeEndpoint(store)
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
