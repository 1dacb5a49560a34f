// Package manager is the cloud-controller-manager command: its flags, its
// lifecycle and the wiring of its controllers.
package manager

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	cliflag "k8s.io/component-base/cli/flag"
	"k8s.io/klog/v2"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/suggest"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/version"
)

const programName = "cloud-controller-manager"

// NewCommand returns the command. It runs until its context ends, and leaves
// its error, which is one line, for the caller to print.
func NewCommand() *cobra.Command {
	f := &flags{}
	sets := f.sets()
	cmd := &cobra.Command{
		Use: programName,
		Long: "Connects a Kubernetes cluster to Alibaba Cloud: " +
			"load balancers for Services, identity for Nodes, VPC routes for pods.",
		SilenceErrors: true,
		SilenceUsage:  true,
		Args: func(_ *cobra.Command, args []string) error {
			for _, arg := range args {
				if arg != "" { // Templates leave empty arguments behind.
					return fmt.Errorf("unexpected argument %q: write flags as --name=value", arg)
				}
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			// Cobra would print the version by a template, and text/template makes the linker keep every exported method.
			if f.version {
				_, err := fmt.Fprintln(cmd.OutOrStdout(), programName, version.Get())
				return err
			}
			defer klog.Flush()
			if err := f.complete(cmd.Flags()); err != nil {
				return err
			}
			f.logging.apply()
			if err := run(cmd.Context(), f); err != nil && cmd.Context().Err() == nil {
				return err
			}
			return nil
		},
	}
	cmd.Flags().SetNormalizeFunc(cliflag.WordSepNormalizeFunc)
	for _, name := range sets.Order {
		cmd.Flags().AddFlagSet(sets.FlagSets[name])
	}
	cmd.SetFlagErrorFunc(explainFlagError)
	cliflag.SetUsageAndHelpFunc(cmd, sets, 120)
	return cmd
}

// Flags returns the command's flags by topic, for the reference page.
func Flags() cliflag.NamedFlagSets { return new(flags).sets() }

func explainFlagError(cmd *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return err
	}
	if strings.HasPrefix(unknown.GetSpecifiedName(), "feature") {
		return fmt.Errorf("%w (set featureGates in the cloud config)", err)
	}
	var names []string
	cmd.Flags().VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
	if nearest, near := suggest.Nearest(unknown.GetSpecifiedName(), names); near && unknown.GetSpecifiedShortnames() == "" {
		return fmt.Errorf("%w (did you mean --%s?)", err, nearest)
	}
	return fmt.Errorf("%w (see --help)", err)
}
