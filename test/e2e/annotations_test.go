package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"net/http/cookiejar"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
	"github.com/alicloud-ccm/alicloud-ccm/test/world"
)

// certificateFor adds a certificate to the cloud, and returns its id and a client configuration that accepts no other.
func certificateFor(w *world.World, product, domain string) (string, *tls.Config) {
	certificate := w.Cloud.AddCertificate(sim.Certificate{Product: product, Domains: []string{domain}})
	config := &tls.Config{ServerName: domain, RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM([]byte(certificate.CertPEM))
	return certificate.ID, config
}

// fetchFrom gets a path, and returns the response without its body.
func fetchFrom(w *world.World, client *http.Client, url string) (int, http.Header, error) {
	request, err := http.NewRequestWithContext(w.Context(), http.MethodGet, url, nil)
	w.Must(err)
	response, err := client.Do(request)
	if err != nil {
		return 0, nil, err
	}
	return response.StatusCode, response.Header, response.Body.Close()
}

func TestAnnotationsShapeRealTraffic(t *testing.T) {
	t.Parallel()
	w := worlds.New(t, world.Options{Nodes: 2})
	pods := w.Deploy(world.Workload{Name: "web", Replicas: 2})
	create := func(build func(string, ...world.ServiceOption) *corev1.Service, name string, options ...world.ServiceOption) *corev1.Service {
		return w.CreateService(build(name, append(options, world.ENI, world.Selects("web"))...))
	}
	shopID, shop := certificateFor(w, sim.ProductSLB, "shop.example.com")
	blogID, blog := certificateFor(w, sim.ProductSLB, "blog.example.com")
	apiID, api := certificateFor(w, sim.ProductCAS, "api.example.com")
	acl, err := w.Cloud.Console(sim.ProductSLB, "CreateAccessControlList", map[string]string{"AclName": "office"})
	w.Must(err)
	_, err = w.Cloud.Console(sim.ProductSLB, "AddAccessControlListEntry", map[string]string{"AclId": acl.Text("AclId"), "AclEntrys": `[{"entry":"127.1.2.0/24"}]`})
	w.Must(err)

	secure := create(world.CLB, "secure", world.Ports(world.TCP(80), world.TCP(443)), world.Annotate("protocol-port", "HTTP:80, https:443,\n"),
		world.Annotate("forward-port", "80:443"), world.Annotate("cert-id", shopID), world.Annotate("domain-extensions", "blog.example.com:"+blogID),
		world.Annotate("xforwardedfor-proto", "true"))
	sticky := create(world.CLB, "sticky", world.Annotate("protocol-port", "http:80"),
		world.Annotate("sticky-session", "on"), world.Annotate("sticky-session-type", "insert"), world.Annotate("cookie-timeout", "600"))
	office := create(world.CLB, "office", world.Annotate("proxy-protocol", "on"),
		world.Annotate("acl-status", "on"), world.Annotate("acl-type", "white"), world.Annotate("acl-id", acl.Text("AclId")))
	network := create(world.NLB, "network", world.Ports(world.TCP(443)), world.Annotate("protocol-port", "tcpssl:443"),
		world.Annotate("cert-id", apiID), world.Annotate("proxy-protocol", "on"))
	typo := create(world.CLB, "typo", world.Annotate("adress-type", "intranet"))

	// HTTPS, the choice of certificate by name, and the redirect.
	if ready := w.WaitCondition(secure, world.ReadyCondition, metav1.ConditionTrue, "Ready"); ready.ObservedGeneration != w.GetService(secure).Generation {
		t.Errorf("the condition is about generation %d", ready.ObservedGeneration)
	}
	w.WaitServedBy(w.Target(secure, 443).TLS(shop), pods...)
	if answer := w.WaitAnswer(w.Target(secure, 443).TLS(blog)); answer.Header.Get("X-Forwarded-Proto") != "https" {
		t.Errorf("the pod saw the headers %v", answer.Header)
	}
	plain := w.Target(secure, 80)
	if status, header, err := fetchFrom(w, plain.Client(), plain.URL("/cart")); err != nil || status/100 != 3 ||
		!strings.HasPrefix(header.Get("Location"), "https://") || !strings.HasSuffix(header.Get("Location"), "/cart") {
		t.Errorf("want a redirect to HTTPS, got %d %v %v", status, header, err)
	}

	// Without cookies both pods answer; with them only one does.
	target := w.Target(sticky, 80)
	w.WaitServedBy(target, pods...)
	browser, answered := target.Client(), map[string]bool{}
	browser.Jar, err = cookiejar.New(nil)
	w.Must(err)
	for range 6 {
		_, header, err := fetchFrom(w, browser, target.URL("/cookie?name=pod"))
		w.Must(err)
		for _, cookie := range (&http.Response{Header: header}).Cookies() {
			if cookie.Name == "pod" {
				answered[cookie.Value] = true
			}
		}
	}
	if len(answered) != 1 {
		t.Errorf("a client with cookies was served by %v", answered)
	}

	// The access list, the PROXY header and TCPSSL.
	for _, target := range []world.Target{w.Target(office, 80), w.Target(network, 443).TLS(api)} {
		if answer := w.WaitAnswer(target.From("127.1.2.3")); answer.ProxyClient.String() != "127.1.2.3" {
			t.Errorf("the PROXY header from %s names %s", target.Address, answer.ProxyClient)
		}
	}
	w.WaitRefused(w.Target(office, 80).From("127.1.3.3"))

	// A misspelt key yields no balancer, and a bad value leaves a running one serving.
	w.WaitCondition(typo, world.ReadyCondition, metav1.ConditionFalse, "UnknownAnnotation", "did you mean "+world.AnnotationPrefix+"address-type?")
	w.WaitEvent(typo, "SyncLoadBalancerFailed", "adress-type")
	if count := len(w.Cloud.CLBs()); count != 3 {
		t.Errorf("there are %d CLBs, want 3", count)
	}
	w.UpdateService(typo, world.Unannotate("adress-type"), world.Annotate("address-type", "intranet"))
	if lb := w.CLBOf(w.WaitReady(typo)); lb.AddressType != "intranet" {
		t.Errorf("the corrected Service has an %s balancer", lb.AddressType)
	}
	w.UpdateService(secure, world.Annotate("idle-timeout", "600"))
	w.WaitCondition(secure, world.ReadyCondition, metav1.ConditionFalse, "InvalidAnnotation", "idle-timeout", "from 1 to 60")
	w.WaitServedBy(w.Target(secure, 443).TLS(shop), w.Scale("web", 3)...)
}

func TestExamples(t *testing.T) {
	t.Parallel()
	w := worlds.New(t, world.Options{Nodes: 2})
	clbCertificate, clbTLS := certificateFor(w, sim.ProductSLB, "example.com")
	nlbCertificate, nlbTLS := certificateFor(w, sim.ProductCAS, "example.com")
	existing, err := w.Cloud.Console(sim.ProductSLB, "CreateLoadBalancer", map[string]string{})
	w.Must(err)
	placeholders := strings.NewReplacer("vsw-example-a", sim.VSwitchH, "vsw-example-b", sim.VSwitchI, "clb-certificate-example", clbCertificate,
		"nlb-certificate-example", nlbCertificate, "lb-example", existing.Text("LoadBalancerId"), "203.0.113.0/24", "127.1.2.0/24",
		"app: gateway", "app: web")
	files, err := filepath.Glob(w.ProjectFile("manifests/examples/*.yaml"))
	w.Must(err)
	for _, file := range files {
		text, err := os.ReadFile(file)
		w.Must(err)
		w.Apply(placeholders.Replace(string(text)))
	}
	pods := w.WaitRunning("web", 2)
	w.WaitPodsReady(pods...)

	services, err := w.Client.CoreV1().Services("default").List(w.Context(), metav1.ListOptions{LabelSelector: "component!=apiserver"})
	w.Must(err)
	if len(services.Items) != len(files) {
		t.Fatalf("%d examples made %d Services", len(files), len(services.Items))
	}
	for _, service := range services.Items {
		w.WaitReady(&service)
		w.WaitCondition(&service, "LoadBalancerSettingsEffective", metav1.ConditionTrue, "")
		port := service.Spec.Ports[len(service.Spec.Ports)-1].Port
		target := w.Target(&service, int(port)).From("127.1.2.3")
		if port == 443 && service.Spec.LoadBalancerClass == nil {
			target = target.TLS(clbTLS)
		} else if port == 443 {
			target = target.TLS(nlbTLS)
		}
		w.WaitServedBy(target, pods...)
		if len(service.Spec.LoadBalancerSourceRanges) > 0 {
			w.WaitRefused(target.From("127.1.3.3"))
		}
	}
}
