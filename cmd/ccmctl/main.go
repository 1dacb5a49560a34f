// Command ccmctl checks manifests, and shows what the controller does and would do.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/cmd/ctl"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.
	os.Exit(ctl.Run(ctx, os.Args[1:]))
}
