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

func (a *app) lintCommand() *cobra.Command {
	var files []string
	var errorsOnly bool
	cmd := &cobra.Command{
		Use:   "lint FILE|DIR|-...",
		Short: "Find the mistakes in Service manifests, offline",
		Long: fmt.Sprintf(`Finds the mistakes in Service manifests, without a cluster or a cloud account.

It takes YAML and JSON, passes over other kinds, and searches folders for .yaml, .yml and .json files.
A file may have %d MiB and %d levels of nesting.`, manifest.MaxBytes>>20, manifest.MaxDepth),
		Example: "  ccmctl lint deploy/\n  helm template ./chart | ccmctl lint -",
		RunE:    func(_ *cobra.Command, paths []string) error { return a.lint(append(files, paths...), errorsOnly) },
	}
	cmd.Flags().StringArrayVarP(&files, "filename", "f", nil, "The same as an argument.")
	cmd.Flags().BoolVar(&errorsOnly, "errors-only", false, "Leave out warnings.")
	return cmd
}

func (a *app) lint(paths []string, errorsOnly bool) error {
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
	report := lint.Check(set, services.PolicyOf(file.Settings))
	report.Findings = slices.DeleteFunc(report.Findings, func(f lint.Finding) bool { return errorsOnly && f.Severity != preview.Error })
	err = a.print(report, func(paint terminal.Palette) {
		counts := map[preview.Severity]int{}
		for _, f := range report.Findings {
			counts[f.Severity]++
			fmt.Fprintf(a.out, "%s %s\n", paint.Bold(fmt.Sprintf("%s:%d:", terminal.Plain(f.File), f.Line)), f.Text(paint))
		}
		fmt.Fprintf(a.out, "Checked %s in %s: %s, %s.\n",
			terminal.Count(report.Checked, "LoadBalancer Service"), terminal.Count(len(set.Files), "file"),
			terminal.Count(counts[preview.Error], "error"), terminal.Count(counts[preview.Warning], "warning"))
	})
	return cmp.Or(err, findings(len(report.Findings) > 0))
}
