package gateway

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strconv"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/gateway-api/conformance/echo-basic/tcpserver"
	"sigs.k8s.io/gateway-api/conformance/echo-basic/udpechoserver"

	"github.com/alicloud-ccm/alicloud-ccm/test/cluster"
)

// echoTLSPort is where the TCP echo speaks TLS, if its pod has a certificate.
const echoTLSPort = 8443

// standIn plays the suite's images, whose programs cannot share a process. A pod's environment says which it is.
func standIn(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod) (cluster.Program, error) {
	env := map[string]string{}
	for _, variable := range pod.Spec.Containers[0].Env {
		env[variable.Name] = variable.Value
	}
	switch {
	case env["TCP_ECHO_SERVER"] != "":
		secure, err := mountedCertificate(ctx, client, pod)
		return tcpEcho{who: tcpserver.Context{Namespace: pod.Namespace, Service: env["SERVICE_NAME"], Pod: pod.Name}, secure: secure}, err
	case env["UDP_ECHO_SERVER"] != "":
		return udpEcho{who: udpechoserver.Context{Namespace: pod.Namespace, Service: env["SERVICE_NAME"], Pod: pod.Name}}, nil
	case env["DNS_SERVER"] != "":
		return dnsServer{}, nil
	}
	return nil, fmt.Errorf("no stand-in plays the image %s", pod.Spec.Containers[0].Image)
}

// mountedCertificate is nil for a pod that mounts no Secret.
func mountedCertificate(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod) (*tls.Config, error) {
	for _, volume := range pod.Spec.Volumes {
		if volume.Secret == nil {
			continue
		}
		secret, err := client.CoreV1().Secrets(pod.Namespace).Get(ctx, volume.Secret.SecretName, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		pair, err := tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
		return &tls.Config{Certificates: []tls.Certificate{pair}}, err
	}
	return nil, nil
}

// tcpEcho greets, and then answers commands, one a line.
type tcpEcho struct {
	who    tcpserver.Context
	secure *tls.Config
}

func (tcpEcho) AnswerUDP([]byte) []byte { return nil }

func (e tcpEcho) ServeTCP(conn net.Conn, port int) {
	seen := tcpserver.TCPAssertions{Context: e.who}
	if port == echoTLSPort && e.secure != nil {
		secure := tls.Server(conn, e.secure)
		if secure.Handshake() != nil {
			return
		}
		conn, seen.IsTLS = secure, true
		seen.TLSAssertion = &tcpserver.TLSAssertions{ServerName: secure.ConnectionState().ServerName}
	}
	report, _ := json.Marshal(seen)
	replies := map[string]string{"PING": "PONG", "IS_TLS": strconv.FormatBool(seen.IsTLS), "TEST": string(report)}
	_, _ = io.WriteString(conn, tcpserver.WelcomeMessage) // A broken connection ends the loop below.
	for commands := bufio.NewScanner(conn); commands.Scan(); {
		if reply, known := replies[commands.Text()]; known {
			fmt.Fprintln(conn, reply)
		}
	}
}

// udpEcho returns each datagram, with the names of its pod.
type udpEcho struct{ who udpechoserver.Context }

func (udpEcho) ServeTCP(net.Conn, int) {}

func (e udpEcho) AnswerUDP(datagram []byte) []byte {
	reply, _ := json.Marshal(udpechoserver.EchoResponse{Request: string(datagram), Context: e.who})
	return reply
}

// dnsServer gives every name one address.
type dnsServer struct{}

func (dnsServer) ServeTCP(net.Conn, int) {}

func (dnsServer) AnswerUDP(datagram []byte) []byte {
	var query dns.Msg
	if query.Unpack(datagram) != nil {
		return nil
	}
	reply, _ := answerQuery(&query, func(string) []netip.Addr { return []netip.Addr{netip.MustParseAddr("127.0.0.53")} }).Pack()
	return reply
}
