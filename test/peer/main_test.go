//go:build peer

package peer

import (
	"os"
	"testing"

	"github.com/alicloud-ccm/alicloud-ccm/test/world"
)

var worlds world.Pool

func TestMain(m *testing.M) {
	os.Exit(worlds.Main(m))
}

// official starts a world under the official controller.
func official(t *testing.T, nodes int) *world.World {
	t.Helper()
	return worlds.New(t, world.Options{Nodes: nodes, Controller: world.ControllerOptions{Official: true}})
}
