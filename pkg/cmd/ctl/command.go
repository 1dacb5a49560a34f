// Package ctl is the ccmctl command: its flags, its connections and its output.
package ctl

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/gatewayview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/version"
)

// The exit statuses.
const (
	exitClean    = 0
	exitFindings = 1
	exitFailure  = 2
)

// errFindings ends a command that ran, and has printed what it found.
var errFindings = errors.New("there are findings")

var errInterrupted = errors.New("interrupted")

func findings(found bool) error {
	if found {
		return errFindings
	}
	return nil
}

// app is one run of ccmctl.
type app struct {
	in          io.Reader
	out, errOut io.Writer
	getenv      func(string) string
	// interactive is set if a person can be asked.
	interactive bool
	// transport carries the calls to the cloud, and shield guards a selftest's clean-up against signals.
	transport http.RoundTripper
	shield    func(context.Context) (context.Context, context.CancelFunc)
	// The clients are made from the kubeconfig when they are first needed.
	client   kubernetes.Interface
	gateways gatewayview.Client

	kubeconfig, kubeContext, namespace string
	cloudConfig, network, output       string
	allNamespaces                      bool
	controller                         controllerFlags

	apiServer string
	installed installation
}

// Run runs a command line, and returns the exit status.
func Run(ctx context.Context, args []string) int {
	klog.SetSlogLogger(slog.New(slog.DiscardHandler)) // Whatever matters comes back as an error.
	a := &app{in: os.Stdin, out: os.Stdout, errOut: os.Stderr, getenv: os.Getenv,
		interactive: term.IsTerminal(int(os.Stdin.Fd())), transport: openapi.NewTransport(), shield: shieldProcess}
	return a.run(ctx, args)
}

func (a *app) run(ctx context.Context, args []string) int {
	root := a.command()
	root.SetArgs(args)
	err := root.ExecuteContext(ctx)
	a.progress("")
	switch {
	case err == nil:
		return exitClean
	case errors.Is(err, errFindings):
		return exitFindings
	case ctx.Err() != nil:
		err = errInterrupted
	}
	fmt.Fprintln(a.errOut, "Error:", err)
	return exitFailure
}

func (a *app) command() *cobra.Command {
	root := &cobra.Command{
		Use: "ccmctl",
		Long: `Checks manifests, shows what the Alibaba Cloud controller manager does and would do, and tries it out in an account.

Exit status: 0 is clean, 1 means findings, 2 means that the command could not run.`,
		Version: version.Get().String(), SilenceErrors: true, SilenceUsage: true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			return errors.Join(a.checkOutput(cmd), oneOf("network", a.network, "public", "vpc"))
		},
	}
	root.SetIn(a.in)
	root.SetOut(a.out)
	root.SetErr(a.errOut)
	root.SetVersionTemplate("{{.Name}} {{.Version}}\n")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w (see %s --help)", err, cmd.CommandPath())
	})

	fs := root.PersistentFlags()
	fs.StringVar(&a.kubeconfig, "kubeconfig", "", "Path of a kubeconfig. Without it: $KUBECONFIG, then ~/.kube/config.")
	fs.StringVar(&a.kubeContext, "context", "", "The kubeconfig's context to use.")
	fs.StringVarP(&a.namespace, "namespace", "n", "", "The namespace of the Services. Without it: the context's.")
	fs.BoolVarP(&a.allNamespaces, "all-namespaces", "A", false, "Take the Services of all namespaces.")
	fs.StringVar(&a.cloudConfig, "cloud-config", "",
		"Path of the cloud config. Without it: the controller's ConfigMap, or for lint the defaults.")
	fs.StringVar(&a.network, "network", "public", "Which cloud API endpoints to use: public or vpc.")
	fs.StringVarP(&a.output, "output", "o", "text", "text or json, and for status also wide.")
	root.AddCommand(a.lintCommand(), a.planCommand(), a.statusCommand(), a.explainCommand(), a.orphansCommand(), a.doctorCommand(),
		a.moveCommand(), a.reclaimCommand(), a.selftestCommand(), a.versionCommand())
	a.addCompletions(root)
	return root
}

func oneOf(flag, value, first, second string) error {
	if value != first && value != second {
		return fmt.Errorf("--%s must be %s or %s, not %q", flag, first, second, value)
	}
	return nil
}
