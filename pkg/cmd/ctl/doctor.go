package ctl

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/doctor"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/preview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/terminal"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/config"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/preflight/needs"
)

func (a *app) doctorCommand() *cobra.Command {
	var account string
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check credentials, permissions, the network and workloads",
		Long: `Checks the cloud config, credentials, RAM and RBAC permissions, VPC, vSwitches, route tables and cluster CIDR,
and whether the workloads behind the Services have what a rollout needs: in all namespaces, or in that of -n.
With --enable-gateway-api it also checks the CRDs, permissions and class that Gateways need.
With pvtz in --controllers it checks the private zone.
It changes nothing. The cloud is asked with your credential, so use the controller's to check its RAM policy.`,
		Args: cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.doctor(cmd.Context(), account) },
	}
	cmd.Flags().StringVar(&account, "service-account", "",
		"The controller's account, in its namespace. Without it: the installed controller's, or that of the shipped manifest.")
	a.controller.offer(cmd.Flags(), "cluster-cidr", "configure-cloud-routes", "enable-tls-secrets", "enable-gateway-api", "controllers")
	return cmd
}

func (a *app) doctor(ctx context.Context, account string) error {
	if err := a.open(ctx); err != nil {
		return err
	}
	shipped := workloadName
	if a.controller.companion {
		shipped = needs.CompanionName
	}
	checks, err := doctor.Run(ctx, doctor.Options{
		Client: a.client, Gateways: a.gateways, ServiceAccount: cmp.Or(account, a.installed.serviceAccount, shipped),
		Namespace: a.installed.namespace, Companion: a.controller.companion,
		Config:     func() (*config.File, string, error) { return a.readConfig(ctx) },
		Connect:    func() (*config.Cloud, error) { return a.connectCloud(ctx, false) },
		TLSSecrets: a.controller.tlsSecrets, Routes: a.controller.routes, ClusterCIDRs: a.controller.clusterCIDRs,
		Controllers: a.controller.controllers, WorkloadsIn: a.namespace, GatewayAPI: a.controller.gatewayAPI,
		PrivateZone: a.controller.publishesNames(),
		Survey:      func(cloud *config.Cloud) (*preview.Survey, error) { return a.surveyZone(ctx, cloud, true) },
	}, func(name string) { a.progress("Checking " + name) })
	if err != nil {
		return err
	}
	result := struct {
		Checks []doctor.Check `json:"checks"`
	}{checks}
	err = a.print(result, func(paint terminal.Palette) {
		colours := map[doctor.Status]func(string) string{
			doctor.OK: paint.Green, doctor.Warning: paint.Yellow, doctor.Failed: paint.Red, doctor.Skipped: paint.Bold,
		}
		for _, check := range checks {
			status := colours[check.Status](fmt.Sprintf("%-8s", check.Status))
			fmt.Fprintf(a.out, "%s %-16s %s\n", status, check.Name, terminal.Plain(check.Message))
			if check.Remedy != "" {
				fmt.Fprintf(a.out, "%26sremedy: %s\n", "", terminal.Plain(check.Remedy))
			}
			a.printYAML(28, check.YAML)
		}
	})
	return cmp.Or(err, findings(slices.ContainsFunc(checks, func(c doctor.Check) bool { return c.Status == doctor.Failed })))
}
