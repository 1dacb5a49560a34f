package main

import (
	"fmt"
	"net"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
	"github.com/alicloud-ccm/alicloud-ccm/test/world"
)

const nameInstructions = `
Look up a Service in the private zone %[1]s, whose DNS server is at %[2]s (see docs/private-zone.md):

  dig +short @%[3]s -p %[4]s %[5]s
  curl $CLOUD/dns/%[5]s    # if you have no dig
`

// startNameServer returns the instructions for it.
func startNameServer(w *world.World) string {
	address, err := w.Cloud.DNSAddress()
	w.Must(err)
	host, port, err := net.SplitHostPort(address)
	w.Must(err)
	return fmt.Sprintf(nameInstructions, sim.PrivateZoneName, address, host, port, world.InZone("web-nlb.default.svc"))
}
