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
)

func (a *app) statusCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "status [SERVICE...]",
		Short: "Show balancers, listeners and the health of backends",
		Long: `Shows each Service's balancer and listeners, and what the balancer's health checks make of the backends.
For a Service that is named, it lists every backend.`,
		Example:           "  ccmctl status -A\n  ccmctl status web",
		ValidArgsFunction: completion(a.serviceNames),
		RunE:              func(cmd *cobra.Command, names []string) error { return a.status(cmd.Context(), names) },
	}
}

func (a *app) status(ctx context.Context, names []string) error {
	s, services, err := a.visitServices(ctx, names)
	if err != nil {
		return err
	}
	done := a.counter("Reading balancers", len(services))
	all := preview.Each(services, func(service manifest.Stored) []status.Service {
		defer done()
		return []status.Service{status.Read(ctx, s.reconciler, service.Service)}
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
	return cmp.Or(err, findings(slices.ContainsFunc(all, func(s status.Service) bool { return !s.Healthy })))
}

func (a *app) printStatus(all []status.Service, everyBackend bool, paint terminal.Palette) {
	if len(all) == 0 {
		fmt.Fprintln(a.out, "No Service has or asks for a CLB or NLB.")
		return
	}
	rows := [][]string{{"SERVICE", "KIND", "BALANCER", "ADDRESS", "LISTENER", "STATE", "BACKENDS"}}
	backends := [][]string{{"SERVICE", "LISTENER", "BACKEND", "ADDRESS", "WEIGHT", "HEALTH"}}
	var notes []string
	for _, s := range all {
		name := s.Namespace + "/" + s.Name
		head := []string{name, string(s.Kind), s.LoadBalancerID, s.Address}
		if len(s.Listeners) == 0 {
			rows = append(rows, slices.Concat(head, []string{"", "", ""}))
		}
		for _, l := range s.Listeners {
			rows = append(rows, slices.Concat(head, []string{l.String(), string(l.State), l.Summary()}))
			head = []string{" ", " ", " ", " "}
			for _, b := range l.Backends {
				if everyBackend || b.Health == status.Unhealthy {
					health := strings.TrimSuffix(string(b.Health)+": "+b.Reason, ": ")
					backends = append(backends, []string{name, l.String(), b.Name, b.Address, fmt.Sprint(b.Weight), health})
				}
			}
		}
		if s.UnreportedError() != "" {
			notes = append(notes, paint.Bold(name)+": "+paint.Red("error")+": "+terminal.Plain(s.Error))
		}
		for _, p := range s.Problems {
			notes = append(notes, paint.Bold(name)+": "+p.Text(paint))
		}
	}
	table(a.out, rows)
	if len(backends) > 1 {
		fmt.Fprintln(a.out)
		table(a.out, backends)
	}
	if len(notes) > 0 {
		fmt.Fprintf(a.out, "\n%s\n", strings.Join(notes, "\n"))
	}
}
