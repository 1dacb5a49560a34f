package main

import (
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/test/world"
)

// door is a port of a Service or a Gateway, and how a client calls it.
type door struct {
	owner, host string
	port        int
	protocol    corev1.Protocol
	// endsTLS says that the balancer does.
	endsTLS bool
}

func findDoors(w *world.World) ([]door, error) {
	doors, err := gatewayDoors(w)
	if err != nil {
		return nil, err
	}
	services, err := w.Client.CoreV1().Services("").List(w.Context(), metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for _, service := range services.Items {
		owner := service.Namespace + "/" + service.Name
		for _, port := range service.Spec.Ports {
			doors = append(doors, door{owner: owner, host: world.Address(&service), port: int(port.Port), protocol: port.Protocol})
		}
	}
	return doors, nil
}

// commands says how to reach each door that has a running listener.
func commands(w *world.World, doors []door) (lines []string) {
	for _, d := range doors {
		socket, err := w.Network.Resolve(string(d.protocol), net.JoinHostPort(d.host, strconv.Itoa(d.port)))
		if err != nil {
			continue // not served, or not yet
		}
		line := fmt.Sprintf("%s, port %d:  %s", d.owner, d.port, d.command(socket))
		if int(socket.Port()) != d.port {
			line += fmt.Sprintf("    # port %d is privileged or taken here", d.port)
		}
		lines = append(lines, line)
	}
	return lines
}

func (d door) command(socket netip.AddrPort) string {
	if d.protocol == corev1.ProtocolUDP {
		return fmt.Sprintf("echo | nc -u -w1 %s %d", socket.Addr(), socket.Port())
	}
	words, scheme, address := []string{"curl"}, "http", socket.String()
	if d.endsTLS {
		// The certificate is the user's own, and not for the balancer's name.
		words, scheme = append(words, "--insecure"), "https"
	}
	if _, err := netip.ParseAddr(d.host); err != nil { // a DNS name
		address = fmt.Sprintf("%s:%d", d.host, socket.Port())
		words = append(words, "--resolve", address+":"+socket.Addr().String())
	}
	return fmt.Sprintf("%s %s://%s/", strings.Join(words, " "), scheme, address)
}
