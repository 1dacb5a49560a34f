package ctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/manifest"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/preview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/reclaim"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/terminal"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
)

func (a *app) reclaimCommand() *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:   "reclaim [SERVICE...]",
		Short: "Give restored Services their balancers back",
		Long: `Lists the balancers that restored Services wait for. After a confirmation it sets alicloud-ccm.io/reclaim on those Services,
and the controller does the rest. Without a terminal or --yes it only lists them.

Do not confirm in a rehearsal: a cluster with the same id that still serves from these balancers would lose them.`,
		Example:           "  ccmctl reclaim -A\n  ccmctl reclaim web --yes",
		ValidArgsFunction: completion(a.serviceNames),
		RunE:              func(cmd *cobra.Command, names []string) error { return a.reclaim(cmd.Context(), names, yes) },
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "Annotate without asking.")
	a.controller.offer(cmd.Flags(), "enable-tls-secrets")
	return cmd
}

func (a *app) reclaim(ctx context.Context, names []string, yes bool) error {
	s, services, err := a.visitServices(ctx, names)
	if err != nil {
		return err
	}
	done := a.counter("Looking at Services", len(services))
	matches := preview.Each(services, func(service manifest.Stored) []reclaim.Match {
		defer done()
		return reclaim.Find(ctx, s.reconciler, service.Service)
	})
	if err := ctx.Err(); err != nil {
		return err
	}
	count := func(state reclaim.State) int {
		return len(lists.Only(matches, func(m reclaim.Match) bool { return m.State == state }))
	}
	if due := count(reclaim.Reclaimable); due > 0 && (yes || a.interactive) {
		if !yes && !a.confirmReclaim(ctx, matches, due) {
			return errors.New("nothing was annotated: the answer was not yes")
		}
		reclaim.Annotate(ctx, a.client, matches, a.counter("Annotating", due))
	}
	result := struct {
		Matches []reclaim.Match `json:"matches"`
	}{append([]reclaim.Match{}, matches...)}
	err = a.print(result, func(terminal.Palette) {
		printMatches(a.out, matches)
		if due := count(reclaim.Reclaimable); due > 0 {
			fmt.Fprintf(a.out, "\n--yes would reclaim %s.\n", terminal.Count(due, "balancer"))
		}
	})
	if unknown := count(reclaim.Unknown); unknown > 0 {
		return cmp.Or(err, fmt.Errorf("%s could not be read or annotated", terminal.Count(unknown, "Service")))
	}
	return cmp.Or(err, findings(count(reclaim.Annotated) < len(matches)))
}

func (a *app) confirmReclaim(ctx context.Context, matches []reclaim.Match, due int) bool {
	a.progress("")
	printMatches(a.errOut, matches)
	fmt.Fprintf(a.errOut, "\nIf this is a rehearsal, answer no: a cluster that still serves from these balancers would lose them.\n"+
		"Reclaim %s? [y/N] ", terminal.Count(due, "balancer"))
	defer fmt.Fprintln(a.errOut)
	return slices.Contains([]string{"y", "yes"}, strings.ToLower(a.readLine(ctx)))
}

func printMatches(out io.Writer, matches []reclaim.Match) {
	if len(matches) == 0 {
		fmt.Fprintln(out, "No Service waits for a balancer.")
		return
	}
	rows := [][]string{{"SERVICE", "KIND", "BALANCER", "ADDRESS", "STATE"}}
	for _, m := range matches {
		state := strings.TrimSuffix(string(m.State)+": "+m.Message, ": ")
		rows = append(rows, []string{m.Namespace + "/" + m.Name, string(m.Kind), cmp.Or(m.Value, m.LoadBalancerID), m.Address, state})
	}
	table(out, rows)
}
