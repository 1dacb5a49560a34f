// Command cloud-controller-manager connects a Kubernetes cluster to Alibaba Cloud.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/cmd/manager"
)

func main() {
	// Most of the heap is caches that stay. Go's default would let garbage grow as large again.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(33)
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.
	if err := manager.NewCommand().ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		os.Exit(1)
	}
}
