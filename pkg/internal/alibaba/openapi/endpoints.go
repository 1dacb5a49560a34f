package openapi

import (
	"cmp"
	"slices"
	"strings"
)

// The regions of the certificate service's two stores. Each serves many regions, and ends the ids of its certificates.
const (
	HangzhouStore  = "cn-hangzhou"
	SingaporeStore = "ap-southeast-1"
)

// CertificateStores lists them both.
func CertificateStores() []string { return []string{HangzhouStore, SingaporeStore} }

// storeOf is the store that the balancers of a region take their certificates from.
func storeOf(region string) string {
	if strings.HasPrefix(region, "cn-") {
		return HangzhouStore
	}
	return SingaporeStore
}

// publicOnlyRegion has no endpoint inside a VPC.
const publicOnlyRegion = "cn-hangzhou-finance"

// centralRegions lists the regions that have no public host of their own for a product, by the vendor's API metadata and SDKs.
func centralRegions(product string) []string {
	const government, shanghaiFinance, shenzhenFinance = "cn-north-2-gov-1", "cn-shanghai-finance-1", "cn-shenzhen-finance-1"
	return map[string][]string{
		ProductSLB: {"cn-hangzhou", publicOnlyRegion, shanghaiFinance, shenzhenFinance},
		ProductECS: {publicOnlyRegion, government},
		ProductVPC: {publicOnlyRegion, government},
		ProductCAS: {HangzhouStore},
		"sts":      {publicOnlyRegion, shenzhenFinance},
	}[product]
}

// DefaultEndpoint is a product's host for a region, on the Internet or inside a VPC.
func DefaultEndpoint(product, region string, public bool) string {
	if product == ProductCAS {
		// A store is mostly in another region, where only its public host can be reached.
		region, public = storeOf(region), true
	}
	switch {
	case !public && region != publicOnlyRegion:
		return product + "-vpc." + region + ".aliyuncs.com"
	case slices.Contains(centralRegions(product), region):
		return product + ".aliyuncs.com"
	}
	return product + "." + region + ".aliyuncs.com"
}

// CertificateStore is the region of the store that RPC calls.
func (c *Client) CertificateStore() string {
	return cmp.Or(c.options.CertificateStore, storeOf(c.options.Region))
}

func (c *Client) endpoint(product string) string {
	region := c.options.Region
	if product == ProductCAS {
		region = c.CertificateStore()
	}
	return cmp.Or(c.options.Endpoints[product], DefaultEndpoint(product, region, c.options.PublicNetwork))
}

// storeEndpoint is the host of any store. An endpoint that was given stands for one store, and rules out calls to other hosts.
func (c *Client) storeEndpoint(store string) (host string, known bool) {
	switch {
	case store == c.CertificateStore():
		return c.endpoint(ProductCAS), true
	case c.options.Endpoints[ProductCAS] == "" && slices.Contains(CertificateStores(), store):
		return DefaultEndpoint(ProductCAS, store, true), true
	}
	return "", false
}
