package stored

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// What the user owns. The hashes cover these ids, so they are fixed.
const (
	usersCLB            = "lb-users"
	usersNLB            = "nlb-users"
	usersCLBGroup       = "rsp-users"
	usersNLBGroup       = "sgp-users"
	usersACL            = "acl-users"
	usersPackage        = "cbwp-users"
	usersSecurityGroup  = "sg-users"
	eipAddress          = "192.0.2.80"
	clbCertificate      = "1234567890123456_users"
	nlbCertificate      = "10000001-" + sim.Region
	nlbOtherCertificate = "10000002-" + sim.Region
	nlbAuthority        = "10000003-" + sim.Region
	secretName          = "web-tls"
)

// build makes the sample from nothing, with the code under test.
func (w world) build() {
	w.T.Helper()
	// The samples are from a time when these were on sale.
	w.Cloud.Configure(func(o *sim.Options) { o.SellsSpecs = true })
	w.AddNode("node-1", inPool)
	w.AddNode("node-2", inPool)
	w.addUsersResources()
	w.addSecret()
	w.placePod("node-1", "10.1.0.1", "fd00::1")

	service := rig.Service(w.kind, "web", w.edits...)
	service.UID = "01234567-89ab-cdef-0123-456789abcdef"
	fixNodePorts(service)
	if w.inherited != nil {
		w.askForOfficialDefaults(service)
	}
	w.Create(service)
	w.startWell()
	if w.inherited != nil {
		w.inherit()
	}
	w.Equal("the held fields", slices.Sorted(maps.Keys(w.record().Held)), slices.Sorted(slices.Values(w.holds)))
	w.Equal("whether the Service is adopted", w.record().Adopted, w.inherited != nil)
}

func fixNodePorts(service *v1.Service) {
	for i := range service.Spec.Ports {
		service.Spec.Ports[i].NodePort = 31000 + int32(i)
	}
	if service.Spec.ExternalTrafficPolicy == v1.ServiceExternalTrafficPolicyLocal {
		service.Spec.HealthCheckNodePort = 32000
	}
}

// askForOfficialDefaults has the listeners made as the official controller makes them, whatever our own defaults are.
func (w world) askForOfficialDefaults(service *v1.Service) {
	if w.kind == clb {
		rig.Annotate("scheduler", "rr", "connection-drain", "off")(service)
	}
	if w.has("cert-id") {
		rig.Annotate("tls-cipher-policy", "tls_cipher_policy_1_0")(service)
	}
}

// inherit leaves the Service as the official controller would have, and takes it over.
func (w world) inherit() {
	w.T.Helper()
	w.CatchUp()
	w.Stop()
	w.Update(w.manifest(), w.inherited...)
	w.Update(w.manifest(), fixNodePorts, rig.Unannotate(rig.RecordAnnotation, "scheduler", "connection-drain", "tls-cipher-policy"))
	w.Update(w.manifest(), func(s *v1.Service) {
		s.Labels[rig.HashLabel] = rig.OfficialHash(s)
		s.Status.Conditions = nil
		ingress := &s.Status.LoadBalancer.Ingress[0]
		ingress.Ports = nil
		if ingress.IP != "" {
			ingress.IPMode = new(v1.LoadBalancerIPModeVIP)
		}
	})
	w.startWell()
}

// addUsersResources adds what the Service names.
func (w world) addUsersResources() {
	if w.has("id") {
		w.addUsersBalancer()
	}
	if w.has("acl-id") {
		w.create(usersACL, "CreateAccessControlList", map[string]string{"AclName": "by-hand"})
	}
	if w.has("bandwidth-package-id") {
		w.Cloud.AddBandwidthPackage(usersPackage)
	}
	if w.has("security-group-ids") {
		w.Cloud.AddSecurityGroup(sim.SecurityGroup{ID: usersSecurityGroup, Name: "by-hand"})
	}
	if w.has("cert-id") {
		w.addCertificate(w.Pick(clbCertificate, nlbCertificate))
	}
	if w.has("cacert-id") {
		w.addCertificate(nlbOtherCertificate)
		w.addCertificate(nlbAuthority)
	}
	if w.has("external-ip-type") || w.manifest().Spec.LoadBalancerIP != "" {
		w.Cloud.AddEIP(sim.EIP{ID: "eip-users", Address: eipAddress})
	}
	if w.has("external-ip-type") {
		w.Console(sim.ProductVPC, "AssociateEipAddress", "AllocationId", "eip-users", "InstanceId", usersCLB, "InstanceType", "SlbInstance")
	}
}

// addUsersBalancer adds a private instance with one listener and one group.
func (w world) addUsersBalancer() {
	if w.kind == clb {
		w.create(usersCLB, "CreateLoadBalancer",
			map[string]string{"LoadBalancerName": "by-hand", "AddressType": "intranet", "VSwitchId": sim.VSwitchH})
		w.create(usersCLBGroup, "CreateVServerGroup", map[string]string{"LoadBalancerId": usersCLB, "VServerGroupName": "by-hand"})
		w.Console(sim.ProductSLB, "CreateLoadBalancerTCPListener", "LoadBalancerId", usersCLB, "ListenerPort", "9000",
			"Bandwidth", "-1", "VServerGroupId", usersCLBGroup, "Scheduler", "wrr", "Description", "by-hand")
		w.Console(sim.ProductSLB, "StartLoadBalancerListener", "LoadBalancerId", usersCLB, "ListenerPort", "9000")
		return
	}
	w.create(usersNLB, "CreateLoadBalancer", map[string]string{"LoadBalancerName": "by-hand", "AddressType": "Intranet", "VpcId": sim.VPCID,
		"ZoneMappings.1.ZoneId": sim.ZoneH, "ZoneMappings.1.VSwitchId": sim.VSwitchH,
		"ZoneMappings.2.ZoneId": sim.ZoneI, "ZoneMappings.2.VSwitchId": sim.VSwitchI})
	w.create(usersNLBGroup, "CreateServerGroup", map[string]string{"VpcId": sim.VPCID, "ServerGroupName": "by-hand"})
	w.Console(sim.ProductNLB, "CreateListener", "LoadBalancerId", usersNLB, "ListenerPort", "9000",
		"ListenerProtocol", "TCP", "ServerGroupId", usersNLBGroup, "ListenerDescription", "by-hand")
}

func (w world) create(id, action string, params map[string]string) {
	w.T.Helper()
	_, err := w.Cloud.ConsoleWithIDs(w.Pick(sim.ProductSLB, sim.ProductNLB), action, params, id)
	w.Must(err)
}

func (w world) addCertificate(id string) {
	chain, key := w.keyPair()
	product := w.Pick(sim.ProductSLB, sim.ProductCAS)
	w.Cloud.AddCertificate(sim.Certificate{ID: id, Product: product, Name: "by-hand-" + id, CertPEM: string(chain), KeyPEM: string(key)})
}

func (w world) addSecret() {
	w.T.Helper()
	chain, key := w.keyPair()
	secret := &v1.Secret{ObjectMeta: metav1.ObjectMeta{Name: secretName}, Type: v1.SecretTypeTLS,
		Data: map[string][]byte{v1.TLSCertKey: chain, v1.TLSPrivateKeyKey: key}}
	_, err := w.Client.CoreV1().Secrets("default").Create(w.T.Context(), secret, metav1.CreateOptions{})
	w.Must(err)
}

// keyPair is always the same. The key is derived from the certificate's name, so that no file has to hold it.
func (w world) keyPair() (chain, key []byte) {
	w.T.Helper()
	const name = "shop.example.com"
	scalar := sha256.Sum256([]byte(name))
	private, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), scalar[:])
	w.Must(err)
	der, err := x509.MarshalPKCS8PrivateKey(private)
	w.Must(err)
	return w.read(name + ".crt"), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})
}
