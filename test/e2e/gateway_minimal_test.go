package e2e

import (
	"os"
	"testing"

	"github.com/alicloud-ccm/alicloud-ccm/test/world"
)

func TestGatewayAPIMinimalExample(t *testing.T) {
	t.Parallel()
	w := worlds.New(t, world.Options{Nodes: 2, GatewayAPI: true})
	example, err := os.ReadFile(w.ProjectFile("manifests/examples/gateway-api/tcp.yaml"))
	w.Must(err)
	w.Apply(string(example))

	gateway := w.WaitProgrammed(world.Gateway("hello"))
	pods := w.WaitRunning("hello", 2)
	w.WaitPodsReady(pods...)
	w.WaitServedBy(w.GatewayTarget(gateway, 8000), pods...)
}
