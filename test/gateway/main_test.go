package gateway

import (
	"net"
	"os"
	"testing"

	"github.com/alicloud-ccm/alicloud-ccm/test/world"
)

var (
	worlds world.Pool
	names  nameServer
)

func TestMain(m *testing.M) {
	// The suite dials an NLB's host name with dialers of its own, and these all use the default resolver.
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: names.dial}
	os.Exit(worlds.Main(m))
}
