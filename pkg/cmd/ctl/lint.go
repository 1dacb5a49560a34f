package ctl

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/lint"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/manifest"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/preview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/terminal"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

type lintOptions struct {
	errorsOnly, strict bool
	lint.Assumptions
}

func (a *app) lintCommand() *cobra.Command {
	var files []string
	var options lintOptions
	cmd := &cobra.Command{
		Use:   "lint FILE|DIR|-...",
		Short: "Find the mistakes in the manifests of Services and Gateways, offline",
		Long: fmt.Sprintf(`Finds the mistakes in the manifests of Services, Gateways and their routes, without a cluster or a cloud account.
It also notes what the workloads behind them lack for a rollout without loss, which fails a run only with --strict.

It takes YAML and JSON, passes over other kinds, and searches folders for .yaml, .yml and .json files.
A file may have %d MiB and %d levels of nesting.`, manifest.MaxBytes>>20, manifest.MaxDepth),
		Example: "  ccmctl lint deploy/\n  helm template ./chart | ccmctl lint -",
		RunE:    func(_ *cobra.Command, paths []string) error { return a.lint(append(files, paths...), options) },
	}
	cmd.Flags().StringArrayVarP(&files, "filename", "f", nil, "The same as an argument.")
	cmd.Flags().BoolVar(&options.errorsOnly, "errors-only", false, "Leave out warnings and notes.")
	cmd.Flags().BoolVar(&options.strict, "strict", false, "Exit with 1 for notes too.")
	cmd.Flags().BoolVar(&options.GatesInjected, "gate-injection", false,
		"Take it that the webhook adds readiness gates in each namespace that the manifests do not define.")
	cmd.Flags().StringSliceVar(&options.Classes, "gateway-class", []string{manifest.ChartClass},
		"Take a GatewayClass of this name for the controller's, if the manifests do not define it. May be repeated.")
	cmd.MarkFlagsMutuallyExclusive("errors-only", "strict")
	return cmd
}

func (a *app) lint(paths []string, options lintOptions) error {
	if len(paths) == 0 {
		return errors.New("name a file or a folder, or - for standard input")
	}
	file, err := a.givenConfig()
	if err != nil {
		return err
	}
	a.progress("Reading the manifests")
	set, err := manifest.Load(paths, a.in, cmp.Or(a.namespace, metav1.NamespaceDefault))
	if err != nil {
		return err
	}
	report := lint.Check(set, services.PolicyOf(file.Settings), options.Assumptions)
	if options.errorsOnly {
		report.Findings = slices.DeleteFunc(report.Findings, func(f lint.Finding) bool { return f.Severity != preview.Error })
	}
	err = a.print(report, func(paint terminal.Palette) {
		place := func(file string, line int) string {
			return paint.Bold(fmt.Sprintf("%s:%d:", terminal.Plain(file), line))
		}
		counts := map[preview.Severity]int{}
		for _, f := range report.Findings {
			counts[f.Severity]++
			fmt.Fprintf(a.out, "%s %s\n", place(f.File, f.Line), f.Text(paint))
			a.printYAML(4, f.YAML)
		}
		for _, skip := range report.Skipped {
			fmt.Fprintf(a.out, "%s skipped: %s\n", place(skip.File, skip.Line), terminal.Plain(skip.Message))
		}
		checked := terminal.Count(report.Checked, "LoadBalancer Service")
		if report.Gateways > 0 {
			checked += " and " + terminal.Count(report.Gateways, "Gateway")
		}
		notes := ""
		if counts[preview.Info] > 0 {
			notes = ", " + terminal.Count(counts[preview.Info], "note")
		}
		fmt.Fprintf(a.out, "Checked %s in %s: %s, %s%s.\n",
			checked, terminal.Count(len(set.Files), "file"),
			terminal.Count(counts[preview.Error], "error"), terminal.Count(counts[preview.Warning], "warning"), notes)
	})
	fails := func(f lint.Finding) bool { return options.strict || f.Severity != preview.Info }
	return cmp.Or(err, findings(slices.ContainsFunc(report.Findings, fails)))
}
