package gateway

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/miekg/dns"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim/network"
)

// nameServer answers every DNS query of this process in memory, so that no simulated name reaches a real server.
type nameServer struct {
	// network has the only names that exist.
	network atomic.Pointer[network.Network]
}

func (s *nameServer) dial(context.Context, string, string) (net.Conn, error) {
	client, server := net.Pipe()
	go func() {
		defer server.Close()
		conn := dns.Conn{Conn: server}
		if query, err := conn.ReadMsg(); err == nil {
			_ = conn.WriteMsg(answerQuery(query, s.lookUp)) // The resolver reports a reply that does not come.
		}
	}()
	return client, nil
}

func (s *nameServer) lookUp(name string) []netip.Addr {
	if n := s.network.Load(); n != nil {
		return n.LookupHost(name)
	}
	return nil
}

// answerQuery answers with the IPv4 addresses of a name. A name without any address does not exist.
func answerQuery(query *dns.Msg, lookUp func(name string) []netip.Addr) *dns.Msg {
	reply := new(dns.Msg).SetReply(query)
	reply.Authoritative = true
	for _, question := range query.Question {
		addresses := lookUp(strings.TrimSuffix(question.Name, "."))
		if len(addresses) == 0 {
			reply.Rcode = dns.RcodeNameError
		}
		for _, address := range addresses {
			if question.Qtype == dns.TypeA && address.Is4() {
				header := dns.RR_Header{Name: question.Name, Rrtype: dns.TypeA, Class: dns.ClassINET}
				reply.Answer = append(reply.Answer, &dns.A{Hdr: header, A: address.AsSlice()})
			}
		}
	}
	return reply
}

func TestOnlySimulatedNamesResolve(t *testing.T) {
	n, err := network.New(network.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer n.Close()
	n.SetHost("known.test", n.HostIP())
	names.network.Store(n)
	defer names.network.Store(nil)

	if found, err := net.LookupHost("known.test"); err != nil || len(found) != 1 || found[0] != n.HostIP().String() {
		t.Errorf("a simulated name gives %v, %v; want %s", found, err, n.HostIP())
	}
	_, err = net.LookupHost("unknown.test")
	if failure, ok := errors.AsType[*net.DNSError](err); !ok || !failure.IsNotFound {
		t.Errorf("another name gives the error %v; want that it is not found", err)
	}
}
