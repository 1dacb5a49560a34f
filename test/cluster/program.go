package cluster

import (
	"context"
	"net"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
)

// Program serves a pod's declared ports in place of the usual server, for a test that needs another protocol.
type Program interface {
	// ServeTCP carries one connection to a container port. The connection is closed when it returns, or the pod ends.
	ServeTCP(conn net.Conn, port int)
	// AnswerUDP returns the reply to a datagram, or nil for none.
	AnswerUDP(datagram []byte) []byte
}

// Programs chooses the Program of a pod that starts, or nil for the usual server.
// After an error the pod stays Pending and is tried again, as when a Secret that it mounts is missing.
type Programs func(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod) (Program, error)

func (k *Kubelet) programOf(ctx context.Context, pod *corev1.Pod) (Program, error) {
	if k.Programs == nil {
		return nil, nil
	}
	return k.Programs(ctx, k.client, pod)
}

// serveTCP ends when the socket is closed.
func (a *app) serveTCP(listener net.Listener, port int) {
	if a.program == nil {
		_ = a.server.Serve(proxyListener{listener, port})
		return
	}
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			hangUp := func() { _ = conn.Close() }
			defer hangUp()
			defer context.AfterFunc(a.alive, hangUp)()
			a.program.ServeTCP(conn, port)
		}()
	}
}
