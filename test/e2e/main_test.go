// Package e2e tests the real controller binary as a user meets it: through the API server, the cloud and traffic.
// Each test takes a fresh world with worlds.New; package world has the helpers.
package e2e

import (
	"os"
	"testing"

	"github.com/alicloud-ccm/alicloud-ccm/test/world"
)

var worlds world.Pool

func TestMain(m *testing.M) {
	os.Exit(worlds.Main(m))
}
