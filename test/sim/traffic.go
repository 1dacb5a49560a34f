package sim

import (
	"cmp"
	"regexp"
)

const publicRange = "198.18.0.0/15"

var clbTextPattern = regexp.MustCompile(`^[\pL\pN._/-]+$`)

type traffic struct{ err error }

func newTraffic(Options) traffic { return traffic{} }

func (c *Cloud) syncTraffic()                {}
func (c *Cloud) touch(...string)             {}
func (c *Cloud) touchUsersOfInstance(string) {}

func (c *Cloud) balancerAddress(wanted, cidr, _ string) string {
	return cmp.Or(wanted, c.nextAddress(cidr))
}

func slbProduct() *product {
	p := &product{name: ProductSLB, version: "2014-05-15"}
	addCLBCertificateActions(p)
	return p
}

func nlbProduct() *product { return &product{name: ProductNLB, version: "2022-04-30"} }
