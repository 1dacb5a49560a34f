package ctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/move"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/terminal"
)

func (a *app) moveCommand() *cobra.Command {
	var to string
	cmd := &cobra.Command{
		Use:   "move SERVICE --to nlb|clb",
		Short: "Show how a Service can move to the other kind of balancer",
		Long: `Shows what a move to the other kind of balancer would keep, lose and change, whether the controller would refuse it,
and the commands that start and finish it. For a Service that is moving, it shows the phase and the next step. It writes nothing.

The exit status is 1 if the move would be refused, or if you must first put an id into the command.`,
		Example:           "  ccmctl move web --to nlb\n  ccmctl move -n shop web --to clb -o json",
		ValidArgsFunction: completion(a.serviceNames),
		RunE:              func(cmd *cobra.Command, names []string) error { return a.move(cmd.Context(), names, to) },
	}
	cmd.Flags().StringVar(&to, "to", "", "The kind to move to: nlb or clb.")
	a.controller.offer(cmd.Flags(), "adoption", "enable-tls-secrets", "controllers")
	return cmd
}

func (a *app) move(ctx context.Context, names []string, to string) error {
	if len(names) != 1 {
		return errors.New("name one Service, as in: ccmctl move web --to nlb")
	}
	if err := oneOf("to", strings.ToLower(to), "nlb", "clb"); err != nil {
		return err
	}
	s, services, err := a.visitServices(ctx, names)
	if err != nil {
		return err
	}
	a.progress("Reading the balancer")
	adviser := move.Adviser{Reconciler: s.reconciler, Flags: a.clusterFlags()}
	guide, err := adviser.Advise(ctx, services[0].Service, alibaba.Kind(strings.ToUpper(to)))
	if err != nil {
		return fmt.Errorf("%s/%s: %w", guide.Namespace, guide.Name, err)
	}
	err = a.print(guide, func(paint terminal.Palette) { guide.Print(a.out, paint) })
	return cmp.Or(err, findings(guide.Verdict == move.Refused || guide.Verdict == move.Incomplete))
}

// clusterFlags are those that a printed command needs to reach the same cluster.
func (a *app) clusterFlags() []string {
	var flags []string
	if a.kubeconfig != "" {
		flags = append(flags, "--kubeconfig="+a.kubeconfig)
	}
	if a.kubeContext != "" {
		flags = append(flags, "--context="+a.kubeContext)
	}
	return flags
}
