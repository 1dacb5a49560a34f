package sim_test

import (
	"crypto/tls"
	"crypto/x509"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim/network"
)

const (
	unreachable = "unreachable"
	served      = "served"
)

var (
	backendAddress = netip.MustParseAddrPort("10.0.0.1:8000")
	friend         = netip.MustParseAddr("127.1.0.1")
)

// get returns the body, where a redirect leads, or unreachable.
func get(t *testing.T, via *http.Client, url string) string {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	if err != nil {
		t.Fatal(err)
	}
	response, err := via.Do(req)
	if err != nil {
		return unreachable
	}
	defer func() { _ = response.Body.Close() }()
	if location := response.Header.Get("Location"); location != "" {
		return location
	}
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return unreachable
	}
	return string(body)
}

// startWithBackend starts a Cloud with a Network and one instance that serves HTTP at backendAddress.
func startWithBackend(t *testing.T) (client, *network.Network, sim.Instance) {
	t.Helper()
	net, err := network.New(network.Options{HealthTimeScale: 0.005})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(net.Close)
	backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		_, _ = io.WriteString(w, served+map[string]string{"https": " securely"}[req.Header.Get("X-Forwarded-Proto")])
	}))
	t.Cleanup(backend.Close)
	if err := net.SetSocket(network.TCP, backendAddress, network.AddressOf(backend.Listener.Addr())); err != nil {
		t.Fatal(err)
	}
	c := start(t, sim.Options{Network: net})
	return c, net, c.AddInstance(sim.Instance{PrivateIP: backendAddress.Addr().String()})
}

func trusting(net *network.Network, serverName string, cert sim.Certificate) *http.Client {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(cert.CertPEM))
	return &http.Client{Transport: &http.Transport{
		DialContext: net.Dial, DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: roots, ServerName: serverName},
	}}
}

func TestCLBForwardsByHealthAndACL(t *testing.T) {
	c, net, node := startWithBackend(t)
	lb := c.newCLB("VSwitchId=" + sim.VSwitchH)
	port, url := lb+" ListenerPort=80", "http://"+c.CLBs()[0].Address
	group := at(c.ok("slb CreateVServerGroup"+lb, clbBackends(node.ID, 2)), "VServerGroupId")
	c.ok("slb CreateLoadBalancerTCPListener Bandwidth=-1 HealthCheckType=http VServerGroupId=" + group + port)
	equal(t, "a stopped listener", get(t, net.HTTPClient(), url), unreachable)
	c.ok("slb StartLoadBalancerListener" + port)
	eventually(t, "the checks tell the two ports apart", func() bool {
		health := c.console("slb DescribeHealthStatus" + lb)["BackendServers"]
		return at(health, "BackendServer.0.ServerHealthStatus") == "normal" && at(health, "BackendServer.1.ServerHealthStatus") == "abnormal"
	})
	equal(t, "a running listener", get(t, net.HTTPClient(), url), served)

	eip := c.AddEIP(sim.EIP{})
	c.ok("vpc AssociateEipAddress InstanceType=SlbInstance AllocationId=" + eip.ID + " InstanceId=" + id(lb))
	equal(t, "the EIP", get(t, net.HTTPClient(), "http://"+eip.Address), served)

	acl := " AclId=" + at(c.ok("slb CreateAccessControlList AclName=friends"), "AclId")
	c.ok("slb SetLoadBalancerTCPListenerAttribute AclStatus=on AclType=white" + port + acl)
	equal(t, "an empty white list", get(t, net.HTTPClient(), url), served)
	c.ok("slb AddAccessControlListEntry" + acl + ` AclEntrys=[{"entry":"` + friend.String() + `/32"}]`)
	equal(t, "a stranger", get(t, net.HTTPClient(), url), unreachable)
	equal(t, "a friend", get(t, net.From(friend).HTTPClient(), url), served)
	c.StopInstance(node.ID)
	equal(t, "a stopped instance", get(t, net.From(friend).HTTPClient(), url), unreachable)
}

func TestCLBEndsTLSAndRedirects(t *testing.T) {
	c, net, node := startWithBackend(t)
	lb := c.newCLB()
	address := c.CLBs()[0].Address
	main, extra := c.AddCertificate(sim.Certificate{}), c.AddCertificate(sim.Certificate{Domains: []string{"example.org"}})
	c.ok("slb AddBackendServers"+lb, clbBackends(node.ID, 1))
	c.ok("slb CreateLoadBalancerHTTPSListener ListenerPort=443 Bandwidth=-1 HealthCheck=off BackendServerPort=8000 XForwardedFor_proto=on ServerCertificateId=" + main.ID + lb)
	c.ok("slb CreateLoadBalancerHTTPListener ListenerPort=80 HealthCheck=off ListenerForward=on ForwardPort=443" + lb)
	c.ok("slb StartLoadBalancerListener ListenerPort=443" + lb)
	c.ok("slb StartLoadBalancerListener ListenerPort=80" + lb)
	c.ok("slb CreateDomainExtension ListenerPort=443 Domain=example.org ServerCertificateId=" + extra.ID + lb)

	equal(t, "the main domain", get(t, trusting(net, "example.com", main), "https://"+address), served+" securely")
	equal(t, "the extra domain", get(t, trusting(net, "example.org", extra), "https://"+address), served+" securely")
	if target := get(t, net.HTTPClient(), "http://"+address); !strings.HasPrefix(target, "https://"+address) {
		t.Errorf("port 80 answers %q, want a redirect to HTTPS", target)
	}
}

func TestNLBForwardsByNameAndSecurityGroup(t *testing.T) {
	c, net, node := startWithBackend(t)
	lb, group := c.newNLB("AddressIpVersion=DualStack"), c.newNLBGroup("PreserveClientIpEnabled=false")
	name, cert := c.NLBs()[0].DNSName, c.AddCertificate(sim.Certificate{Product: sim.ProductCAS})
	listener := " ListenerId=" + at(c.done(createListener+lb+group), "ListenerId")
	c.done(createListener + " ListenerProtocol=TCPSSL ListenerPort=443 CertificateIds.1=" + cert.ID + lb + group)
	c.done("nlb AddServersToServerGroup" + group + nlbServer(node.ID))
	eventually(t, "the name serves", func() bool { return get(t, net.HTTPClient(), "http://"+name) == served })
	eventually(t, "TLS serves", func() bool { return get(t, trusting(net, "example.com", cert), "https://"+name) == served })

	guard := c.AddSecurityGroup(sim.SecurityGroup{Rules: []sim.SecurityRule{{Source: "0.0.0.0/0", Policy: "Drop", Priority: 100}}}).ID
	c.done("nlb LoadBalancerJoinSecurityGroup SecurityGroupIds.1=" + guard + lb)
	c.setJobTime(forever)
	c.ok("nlb DeleteListener" + listener)
	c.ok("ecs AuthorizeSecurityGroup IpProtocol=TCP PortRange=80/80 SourceCidrIp=" + friend.String() + " SecurityGroupId=" + guard)
	equal(t, "a stranger", get(t, net.HTTPClient(), "http://"+name), unreachable)
	equal(t, "a friend, while the listener's deletion runs", get(t, net.From(friend).HTTPClient(), "http://"+name), served)
}
