package ctl

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/manifest"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/preview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/status"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/terminal"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

func (a *app) statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status [SERVICE|gateway/NAME...]",
		Short: "Show balancers, listeners and the health of backends",
		Long: `Shows each Service's balancer and listeners, and what the balancer's health checks make of the backends.
It says why a port does not serve. For a Service that is named, it lists every backend.
For a Gateway it adds each listener's route, and the share of each of its backends.
A Service that is moving appears once for each balancer, with the phase and the next step.
With -o wide it is an inventory: one line for each Service, with its addresses, billing and tags.`,
		Example:           "  ccmctl status -A\n  ccmctl status web\n  ccmctl status -n edge gateway/shared\n  ccmctl status -A -o wide",
		ValidArgsFunction: completion(a.balancerNames),
		RunE:              func(cmd *cobra.Command, names []string) error { return a.status(cmd.Context(), names) },
	}
	a.controller.offer(cmd.Flags())
	return cmd
}

func (a *app) status(ctx context.Context, names []string) error {
	s, chosen, err := a.visitAll(ctx, names)
	if err != nil {
		return err
	}
	done := a.counter("Reading balancers", len(chosen))
	reader := status.NewReader(ctx, s.reconciler, s.view)
	all := preview.Each(chosen, func(service manifest.Stored) []status.Service {
		defer done()
		return reader.Read(ctx, service)
	})
	if err := ctx.Err(); err != nil {
		return err
	}
	result := struct {
		Services []status.Service `json:"services"`
	}{all}
	err = a.print(result, func(paint terminal.Palette) { a.printStatus(all, len(names) > 0, paint) })
	unread := lists.Only(all, func(s status.Service) bool { return s.Error != "" })
	if len(unread) > 0 {
		return fmt.Errorf("%s could not be read", terminal.Count(len(unread), "Service"))
	}
	return cmp.Or(err, findings(slices.ContainsFunc(all, status.Service.NeedsAttention)))
}

func (a *app) printStatus(all []status.Service, everyBackend bool, paint terminal.Palette) {
	if len(all) == 0 {
		fmt.Fprintln(a.out, "No Service has or asks for a CLB or NLB.")
		return
	}
	tables := [][][]string{listenerRows(all), routeRows(all), addressRows(all), backendRows(all, everyBackend)}
	if a.output == wide {
		tables = [][][]string{inventoryRows(all)}
	}
	for i, rows := range lists.Only(tables, func(rows [][]string) bool { return len(rows) > 1 }) {
		if i > 0 {
			fmt.Fprintln(a.out)
		}
		table(a.out, rows)
	}
	var notes []string
	for _, s := range all {
		if s.Move != nil && s.Move.Phase != services.MoveFinished && s.Role != preview.New {
			notes = append(notes, paint.Bold(s.Namespace+"/"+s.Name)+": "+s.Move.Text())
		}
		name := paint.Bold(nameOf(s))
		if s.UnreportedError() != "" {
			notes = append(notes, name+": "+paint.Red("error")+": "+terminal.Plain(s.Error))
		}
		for _, p := range s.Problems {
			notes = append(notes, name+": "+p.Text(paint))
		}
	}
	if len(notes) > 0 {
		fmt.Fprintf(a.out, "\n%s\n", strings.Join(notes, "\n"))
	}
}

// nameOf tells the two balancers of a move apart, without a space that would shift the columns.
func nameOf(s status.Service) string {
	if s.Role != "" {
		return fmt.Sprintf("%s/%s(%s)", s.Namespace, s.Name, s.Role)
	}
	return s.Namespace + "/" + s.Name
}

func listenerRows(all []status.Service) [][]string {
	rows := [][]string{{"SERVICE", "KIND", "BALANCER", "ADDRESS", "LISTENER", "STATE", "BACKENDS", "NETWORK", "PROBE"}}
	for _, s := range all {
		head := []string{nameOf(s), string(s.Kind), s.LoadBalancerID, s.Address}
		if len(s.Listeners) == 0 {
			rows = append(rows, slices.Concat(head, []string{"", "", "", string(s.Network), ""}))
		}
		for _, l := range s.Listeners {
			rows = append(rows, slices.Concat(head, []string{l.String(), string(l.State), l.Summary(), string(s.Network), l.Probe}))
			head = []string{" ", " ", " ", " "}
		}
	}
	return rows
}

// routeRows has a row for each backend of each route that gets a Gateway's traffic.
func routeRows(all []status.Service) [][]string {
	rows := [][]string{{"GATEWAY", "LISTENER", "NAME", "ROUTE", "SERVICE", "WEIGHT", "SHARE", "BACKENDS"}}
	for _, s := range all {
		for _, l := range lists.Only(s.Listeners, func(l status.Listener) bool { return l.Name != "" }) {
			head := []string{nameOf(s), l.String(), l.Name, l.Route}
			if len(l.Targets) == 0 {
				rows = append(rows, slices.Concat(head, []string{"", "", "", ""}))
			}
			for _, t := range l.Targets {
				cells := []string{fmt.Sprintf("%s:%d", t.Service, t.Port), fmt.Sprint(t.Weight), fmt.Sprintf("%d%%", t.Share), t.Summary()}
				rows = append(rows, slices.Concat(head, cells))
				head = []string{" ", " ", " ", " "}
			}
		}
	}
	return rows
}

// addressRows has the balancers with more addresses than the one that is published, as an NLB has behind its name.
func addressRows(all []status.Service) [][]string {
	rows := [][]string{{"SERVICE", "PUBLIC ADDRESSES", "PRIVATE ADDRESSES"}}
	for _, s := range all {
		if len(lists.Missing(slices.Concat(s.PublicAddresses, s.PrivateAddresses), []string{s.Address})) > 0 {
			rows = append(rows, []string{nameOf(s), strings.Join(s.PublicAddresses, ","), strings.Join(s.PrivateAddresses, ",")})
		}
	}
	return rows
}

func backendRows(all []status.Service, everyBackend bool) [][]string {
	rows := [][]string{{"SERVICE", "LISTENER", "BACKEND", "ADDRESS", "WEIGHT", "HEALTH"}}
	for _, s := range all {
		for _, l := range s.Listeners {
			for _, b := range l.Backends {
				if everyBackend || b.Health == status.Unhealthy {
					health := strings.TrimSuffix(string(b.Health)+": "+b.Reason, ": ")
					rows = append(rows, []string{nameOf(s), l.String(), b.Name, b.Address, fmt.Sprint(b.Weight), health})
				}
			}
		}
	}
	return rows
}

func inventoryRows(all []status.Service) [][]string {
	rows := [][]string{{"SERVICE", "KIND", "BALANCER", "REUSED", "NETWORK", "ADDRESSES", "LISTENERS", "SERVING", "BILLING", "TAGS"}}
	for _, s := range all {
		var listeners []string
		for _, l := range s.Listeners {
			listeners = append(listeners, l.String())
		}
		addresses := strings.Join(slices.Concat(s.PublicAddresses, s.PrivateAddresses), ",")
		rows = append(rows, []string{nameOf(s), string(s.Kind), s.LoadBalancerID, fmt.Sprint(s.Reused), string(s.Network),
			addresses, strings.Join(listeners, ","), string(s.Serving), s.Billing.String(), s.TagList()})
	}
	return rows
}
