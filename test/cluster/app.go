package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/test/cluster/clock"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim/network"
)

// defaultPort is served by a pod that declares no port.
const defaultPort = 80

// app is what every pod runs, whatever its image: a local server for each declared port.
type app struct {
	network   *network.Network
	pod, node string
	ips       []netip.Addr
	ports     []appPort
	server    *http.Server
	// program, if set, answers in place of server.
	program Program

	// alive ends with SIGKILL, or when the app has exited.
	alive       context.Context
	exit        context.CancelFunc
	terminating sync.Once

	mu        sync.Mutex
	behaviour Behaviour
	// closing is set by SIGTERM; reachable says whether the network leads to the sockets.
	closing, reachable bool
}

type appPort struct {
	protocol network.Protocol
	port     uint16
	local    netip.AddrPort
	socket   io.Closer
}

func startApp(n *network.Network, pod *corev1.Pod, ips []netip.Addr, program Program) (*app, error) {
	a := &app{network: n, pod: pod.Name, node: pod.Spec.NodeName, ips: ips, program: program}
	a.alive, a.exit = context.WithCancel(context.Background())
	a.server = &http.Server{Handler: a, ConnContext: withConn, ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0)}
	var declared []corev1.ContainerPort
	for _, container := range longLived(pod) {
		declared = append(declared, container.Ports...)
	}
	if len(declared) == 0 {
		declared = []corev1.ContainerPort{{ContainerPort: defaultPort, Protocol: corev1.ProtocolTCP}}
	}
	for _, port := range declared {
		if err := a.listen(port); err != nil {
			a.kill()
			return nil, fmt.Errorf("serve port %d: %w", port.ContainerPort, err)
		}
	}
	return a, nil
}

func (a *app) listen(declared corev1.ContainerPort) error {
	port, host := uint16(declared.ContainerPort), a.network.HostIP().AsSlice()
	switch declared.Protocol {
	case corev1.ProtocolTCP:
		listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: host})
		if err != nil {
			return err
		}
		a.ports = append(a.ports, appPort{network.TCP, port, network.AddressOf(listener.Addr()), listener})
		go a.serveTCP(listener, int(port))
	case corev1.ProtocolUDP:
		socket, err := net.ListenUDP("udp4", &net.UDPAddr{IP: host})
		if err != nil {
			return err
		}
		a.ports = append(a.ports, appPort{network.UDP, port, network.AddressOf(socket.LocalAddr()), socket})
		go a.serveUDP(socket, int(port))
	}
	return nil
}

func (a *app) behave(behaviour Behaviour) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.behaviour = behaviour
	return a.setReachable(behaviour != Deaf && !a.closing)
}

// setReachable needs the lock.
func (a *app) setReachable(reachable bool) (err error) {
	if reachable == a.reachable {
		return nil
	}
	a.reachable = reachable
	for _, ip := range a.ips {
		for _, p := range a.ports {
			if address := netip.AddrPortFrom(ip, p.port); reachable {
				err = errors.Join(err, a.network.SetSocket(p.protocol, address, p.local))
			} else {
				a.network.RemoveSocket(p.protocol, address)
			}
		}
	}
	return err
}

func (a *app) stopAccepting() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.closing = true
	_ = a.setReachable(false) // only adding a socket can fail
	for _, p := range a.ports {
		_ = p.socket.Close()
	}
}

// terminate goes on serving during preStop, then stops accepting and finishes open requests, all within grace.
func (a *app) terminate(timer *clock.Clock, preStop, grace time.Duration, exited func()) {
	a.terminating.Do(func() {
		go func() {
			ctx, cancel := timer.WithTimeout(a.alive, grace)
			defer cancel()
			timer.Sleep(ctx, preStop)
			a.stopAccepting()
			_ = a.server.Shutdown(ctx) // what outlasts the grace period is killed
			a.kill()
			exited()
		}()
	})
}

func (a *app) kill() {
	a.stopAccepting()
	_ = a.server.Close()
	a.exit()
}

func (a *app) exited() bool { return a.alive.Err() != nil }
