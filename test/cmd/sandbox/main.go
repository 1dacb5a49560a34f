// Command sandbox runs the controller between a local Kubernetes control plane and a simulated cloud.
// It needs no account, no Docker and no privileges. Run it inside the source tree, usually through make.
package main

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/alicloud-ccm/alicloud-ccm/test/cluster"
	"github.com/alicloud-ccm/alicloud-ccm/test/cluster/binaries"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
	"github.com/alicloud-ccm/alicloud-ccm/test/world"
)

const usage = `usage: sandbox demo | up [CONTROLLER-FLAG...] | fetch

  demo   create, use, scale and delete a CLB and an NLB, move a Service between the two, and show each step
  up     leave the cluster and the cloud running, for kubectl and curl; the flags go to the controller
         it serves Gateways too, and publishes names in a private zone
         with --companion, it is a managed cluster into which you install the chart
  fetch  only install etcd and Kubernetes into the user's cache

With SIM_PROFILE=harsh, the cloud gives the worse answer to each question of docs/open-questions.md.`

const nodeCount = 3

//go:embed example.yaml
var example string

func main() {
	if len(os.Args) < 2 || len(os.Args) > 2 && os.Args[1] != "up" {
		fmt.Fprintln(os.Stderr, usage)
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	// SIGPIPE must not end the sandbox, since a client that hangs up on a balancer raises it too.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	err := run(ctx, os.Args[1], output{stop}, os.Args[2:]...)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "sandbox:", err)
		os.Exit(1)
	}
}

// output is the standard output. A closed pipe, as with "| head", leads to the clean-up.
type output struct{ stop func() }

func (o output) Write(text []byte) (int, error) {
	written, err := os.Stdout.Write(text)
	if err != nil {
		o.stop()
	}
	return written, err
}

func run(ctx context.Context, command string, out io.Writer, controllerFlags ...string) error {
	switch command {
	case "demo":
		return inWorld(ctx, out, forDemo, demo)
	case "up":
		if slices.Contains(controllerFlags, companionFlag) {
			return inWorld(ctx, out, forCompanion, func(w *world.World, n *narrator) { upForCompanion(w, n, controllerFlags) })
		}
		var controller world.ControllerOptions
		withEverything := func(w *world.World, n *narrator) world.ControllerOptions {
			controller = world.WithPrivateZone(world.ControllerOptions{Flags: append(installGateways(w, n), controllerFlags...)})
			return controller
		}
		return inWorld(ctx, out, withEverything, func(w *world.World, n *narrator) { up(w, n, controller) })
	case "fetch":
		_, err := binaries.Find(ctx, out)
		return err
	}
	return fmt.Errorf("unknown command %q\n%s", command, usage)
}

// preparation runs before the controller starts, and returns its options.
type preparation func(*world.World, *narrator) world.ControllerOptions

func forDemo(*world.World, *narrator) world.ControllerOptions { return world.ControllerOptions{} }

// inWorld starts everything, runs a script, and leaves nothing behind.
func inWorld(ctx context.Context, out io.Writer, prepare preparation, script func(*world.World, *narrator)) error {
	profile := cmp.Or(os.Getenv("SIM_PROFILE"), "usual")
	answers, err := sim.Profile(profile)
	if err != nil {
		return fmt.Errorf("SIM_PROFILE: %w", err)
	}
	pool := world.Pool{ControlPlane: cluster.Options{Progress: out}}
	n := newNarrator(out)
	n.step("Starting etcd, kube-apiserver, kube-controller-manager and a simulated Alibaba Cloud (the %s profile)", profile)
	err = pool.Run(ctx, world.Options{NoController: true, Cloud: sim.Options{Answers: answers}}, func(w *world.World) {
		controller := prepare(w, n)
		n.step("%s", strings.Join(append([]string{"Starting the cloud-controller-manager"}, controller.Flags...), " "))
		w.StartController(controller)
		n.step("Adding %d nodes, for the controller to initialize and route", nodeCount)
		w.WaitRouted(w.AddNodes(nodeCount)...)
		script(w, n)
	})
	if err != nil && ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	return errors.Join(err, pool.Close())
}
