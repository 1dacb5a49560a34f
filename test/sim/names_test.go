package sim_test

import (
	"errors"
	"net"
	"slices"
	"strconv"
	"testing"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

func inZone(name string) string { return name + "." + sim.PrivateZoneName }

func found(values ...string) sim.Resolution { return sim.Resolution{Exists: true, Values: values} }

func (c client) resolves(name, recordType string, want sim.Resolution) {
	c.t.Helper()
	equal(c.t, name+" "+recordType, c.ResolveName(name, recordType), want)
}

// addresses asks over real DNS.
func (c client) addresses(name string) []string {
	c.t.Helper()
	addresses, err := c.Resolver().LookupHost(c.t.Context(), name+".")
	if failure, ok := errors.AsType[*net.DNSError](err); err != nil && (!ok || !failure.IsNotFound) {
		c.t.Fatal(err)
	}
	slices.Sort(addresses)
	return addresses
}

// ask sends one query over UDP, and returns the reply as it is.
func (c client) ask(name string, recordType dnsmessage.Type) (reply dnsmessage.Message) {
	c.t.Helper()
	question := dnsmessage.Question{Name: dnsmessage.MustNewName(name + "."), Type: recordType, Class: dnsmessage.ClassINET}
	query, err := (&dnsmessage.Message{Questions: []dnsmessage.Question{question}}).Pack()
	if err != nil {
		c.t.Fatal(err)
	}
	conn, err := c.Resolver().Dial(c.t.Context(), "udp", "")
	if err != nil {
		c.t.Fatal(err)
	}
	defer conn.Close()
	if _, err := conn.Write(query); err != nil {
		c.t.Fatal(err)
	}
	packed := make([]byte, 4096)
	n, err := conn.Read(packed)
	if err := errors.Join(err, reply.Unpack(packed[:n])); err != nil {
		c.t.Fatal(err)
	}
	return reply
}

func TestNamesResolveWithoutASocket(t *testing.T) {
	c := start(t, sim.Options{InMemory: true})
	c.seed("web.ns A 10.0.0.2", "WEB.ns A 10.0.0.1", "web.ns A 10.0.0.1", "web.ns AAAA 2001:DB8:0::A", "broken A ", "@ A 10.0.0.3",
		"*.apps A 10.0.0.4", "one.apps TXT text")
	c.resolves("Web.ns."+sim.PrivateZoneName+".", "A", found("10.0.0.1", "10.0.0.2"))
	c.resolves(inZone("web.ns"), "AAAA", found("2001:db8::a"))
	c.resolves(sim.PrivateZoneName, "A", found("10.0.0.3"))
	c.resolves(inZone("any.where.apps"), "A", found("10.0.0.4"))
	for _, empty := range []string{"ns", "broken", "one.apps"} {
		c.resolves(inZone(empty), "A", found())
	}
	for _, unknown := range []string{inZone("api.ns"), inZone("under.one.apps"), "web.ns", "not" + sim.PrivateZoneName} {
		c.resolves(unknown, "A", sim.Resolution{})
	}
	if _, err := c.DNSAddress(); err == nil {
		t.Error("a cloud in memory opened a port")
	}
}

func TestCNAMEsAreFollowedWithinTheCloud(t *testing.T) {
	c := start(t, sim.Options{})
	c.seed("web A 10.0.0.1", "api CNAME "+inZone("web")+".", "api CNAME newer.example", "out CNAME one.example",
		"dangling CNAME "+inZone("gone"), "loop CNAME "+inZone("loop"))
	c.resolves(inZone("api"), "A", sim.Resolution{Exists: true, Aliases: []string{inZone("web")}, Values: []string{"10.0.0.1"}})
	c.resolves(inZone("api"), "CNAME", found("newer.example", inZone("web")))
	c.resolves(inZone("out"), "A", sim.Resolution{Exists: true, Aliases: []string{"one.example"}})
	c.resolves(inZone("dangling"), "A", sim.Resolution{Aliases: []string{inZone("gone")}})
	c.resolves(inZone("loop"), "A", sim.Resolution{Exists: true, Aliases: []string{inZone("loop")}})
}

func TestOnlyBoundZonesAndEnabledRecordsAnswer(t *testing.T) {
	c := start(t, sim.Options{})
	name, record := inZone("web.ns"), c.seed("web.ns A 10.0.0.1")
	inner := c.AddPrivateZone(sim.PrivateZone{Name: inZone("ns"), VPCIDs: []string{"vpc-other"}})
	c.AddZoneRecord(sim.ZoneRecord{ZoneID: inner.ID, Name: "web", Type: "A", Value: "10.0.0.2"})
	equal(t, "the addresses", c.addresses(name), []string{"10.0.0.1"})
	c.BindPrivateZone(inner.ID, sim.VPCID)
	equal(t, "with an inner zone", c.addresses(name), []string{"10.0.0.2"})
	c.BindPrivateZone(inner.ID)
	c.EditZoneRecord(record.ID, func(r *sim.ZoneRecord) { r.Disabled = true })
	equal(t, "with the record disabled", c.addresses(name), nil)
}

func TestAWatchSeesEveryStateOfAName(t *testing.T) {
	c := start(t, sim.Options{})
	watch := c.WatchName(inZone("web"), "A")
	record, lb := c.newRecord(webA), c.newNLB()
	host := c.NLBs()[0].DNSName
	c.ok("pvtz UpdateZoneRecord Rr=web Type=CNAME Value=" + host + record)
	equal(t, "the gaps of a change in place", watch.Gaps(), 0)
	addresses := slices.Sorted(slices.Values(c.Resolve(host)))
	c.done("nlb DeleteLoadBalancer" + lb)
	c.RemoveZoneRecord(c.ZoneRecords(sim.PrivateZoneID)[0].ID)
	equal(t, "the states", watch.States(), []sim.Resolution{
		{}, found("10.0.0.1"), {Exists: true, Aliases: []string{host}, Values: addresses}, {Aliases: []string{host}}, {},
	})
	equal(t, "the gaps", watch.Gaps(), 1)
}

func TestDNSLeadsToAnNLBThatServes(t *testing.T) {
	c, network, node := startWithBackend(t)
	lb, group := c.newNLB(), c.newNLBGroup()
	c.done(createListener + lb + group)
	c.done("nlb AddServersToServerGroup" + group + nlbServer(node.ID))
	c.seed("web CNAME " + c.NLBs()[0].DNSName)
	addresses := c.addresses(inZone("web"))
	equal(t, "the number of addresses", len(addresses), 2)
	for _, address := range addresses {
		equal(t, "the reply of "+address, get(t, network.HTTPClient(), "http://"+address), served)
	}
}

func TestDNSServesEachTypeAndTellsNoDataFromNoName(t *testing.T) {
	c := start(t, sim.Options{})
	c.seed("web A 10.0.0.1", "web AAAA 2001:db8::a", "_http._tcp.web SRV 0 100 80 "+inZone("web"), "out CNAME one.example")
	equal(t, "the addresses", c.addresses(inZone("web")), []string{"10.0.0.1", "2001:db8::a"})
	_, targets, err := c.Resolver().LookupSRV(t.Context(), "http", "tcp", inZone("web")+".")
	equal(t, "the error", err, nil)
	equal(t, "the targets", targets, []*net.SRV{{Target: inZone("web") + ".", Port: 80, Weight: 100}})

	c.AddZoneRecord(sim.ZoneRecord{Name: "brief", Type: "A", Value: "10.0.0.2", TTL: 5})
	equal(t, "the TTL", c.ask(inZone("brief"), dnsmessage.TypeA).Answers[0].Header.TTL, 5)
	for name, want := range map[string]struct {
		code    dnsmessage.RCode
		answers int
	}{
		inZone("brief"): {dnsmessage.RCodeSuccess, 0},
		inZone("out"):   {dnsmessage.RCodeSuccess, 1},
		inZone("none"):  {dnsmessage.RCodeNameError, 0},
		"one.example":   {dnsmessage.RCodeNameError, 0},
	} {
		reply := c.ask(name, dnsmessage.TypeAAAA)
		equal(t, "the code for "+name, reply.RCode, want.code)
		equal(t, "the answers for "+name, len(reply.Answers), want.answers)
	}
}

func TestALongAnswerComesOverTCP(t *testing.T) {
	c := start(t, sim.Options{})
	for i := range 200 {
		c.seed("web A 10.0.0." + strconv.Itoa(i))
	}
	equal(t, "truncated over UDP", c.ask(inZone("web"), dnsmessage.TypeA).Truncated, true)
	equal(t, "the number of addresses", len(c.addresses(inZone("web"))), 200)
}

func TestTheNameServerEndsWithTheCloud(t *testing.T) {
	c := start(t, sim.Options{})
	idle, err := c.Resolver().Dial(t.Context(), "tcp", "")
	if err != nil {
		t.Fatal(err)
	}
	defer idle.Close()
	equal(t, "the error of closing", c.Close(), nil)
	if _, err := idle.Read(make([]byte, 1)); err == nil {
		t.Error("a connection outlived the cloud")
	}
	if _, err := c.DNSAddress(); err == nil {
		t.Error("a closed cloud has a name server")
	}
}
