package ctl

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/terminal"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/version"
)

func (a *app) versionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Print the version of ccmctl",
		Args:  cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			info := version.Get()
			result := struct {
				Version   string `json:"version"`
				Commit    string `json:"commit"`
				GoVersion string `json:"goVersion"`
				Platform  string `json:"platform"`
			}{info.Version, info.Commit, info.GoVersion, runtime.GOOS + "/" + runtime.GOARCH}
			return a.print(result, func(terminal.Palette) { fmt.Fprintln(a.out, cmd.Root().Name(), info) })
		},
	}
	cmd.Flags().Bool("client", false, "Accepted as kubectl has it; the cluster is never asked.")
	return cmd
}
