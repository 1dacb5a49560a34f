package ctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/selftest"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/terminal"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/config"
)

type selftestFlags struct {
	region, vpc, instance string
	vSwitches             []string
	yes, cleanup          bool
	report, run           string
}

func (a *app) selftestCommand() *cobra.Command {
	var f selftestFlags
	cmd := &cobra.Command{
		Use:   "selftest",
		Short: "Show whether the controller works in an account, without a cluster",
		Long: `Takes a private CLB and a private NLB through their lives with the controller's own code, asks the cloud what its
documents leave open, and removes all that it made. It needs no cluster, and changes nothing that exists.

The two balancers are billed. It first says what it will create and which permissions that takes, and asks.

One certificate store serves many regions. So --cleanup without --run also deletes the NLB certificates of runs in other
regions, and it does not look whether a listener uses one.`,
		Example: `  ccmctl selftest --region cn-hangzhou --vpc vpc-ID --vswitches vsw-ID,vsw-ID --instance i-ID --report selftest.json
  ccmctl selftest --region cn-hangzhou --cleanup`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				return fmt.Errorf("%.60q belongs to no flag: put commas between vSwitches, and --run before a run's id", args[0])
			}
			// An empty variable in a script must not widen the clean-up to all runs.
			if cmd.Flags().Changed("run") && !selftest.IsRunID(f.run) {
				return fmt.Errorf("--run takes the id that a run printed, which has ten hex digits, not %.40q", f.run)
			}
			if f.cleanup {
				return a.cleanUp(cmd.Context(), f)
			}
			return a.selftest(cmd.Context(), f)
		},
	}
	fs := cmd.Flags()
	fs.StringVar(&f.region, "region", "",
		"The region, such as cn-hangzhou. Without it: that of --cloud-config, or $ALIBABA_CLOUD_REGION_ID.")
	fs.StringVar(&f.vpc, "vpc", "", "The VPC of the balancers. Without it: that of --cloud-config.")
	fs.StringSliceVar(&f.vSwitches, "vswitches", nil,
		"vSwitches of that VPC in two zones, with a comma between. Without them: those of --cloud-config.")
	fs.StringVar(&f.instance, "instance", "",
		"A running ECS instance to register as a backend. It is not changed. Without it: no backends.")
	fs.BoolVarP(&f.yes, "yes", "y", false, "Go on without asking.")
	fs.StringVar(&f.report, "report", "", "Save the result and the API calls in this file, without secrets, account ids and addresses.")
	fs.BoolVar(&f.cleanup, "cleanup", false, "Test nothing, but remove what runs have left in the region, also those that still go on.")
	fs.StringVar(&f.run, "run", "", "With --cleanup: the id of the one run to clean up after.")
	for _, name := range []string{"region", "vpc", "vswitches", "instance", "run"} {
		_ = cmd.RegisterFlagCompletionFunc(name, cobra.NoFileCompletions) // The flags exist.
	}
	return cmd
}

// connectAccount reaches the cloud without a cluster. The flags win over the cloud config.
func (a *app) connectAccount(ctx context.Context, f selftestFlags) (*config.Cloud, *selftest.Recorder, error) {
	file, err := a.givenConfig()
	if err != nil {
		return nil, nil, err
	}
	file.ClusterID = selftest.ClusterID
	file.Region = cmp.Or(f.region, file.Region, strings.TrimSpace(a.getenv("ALIBABA_CLOUD_REGION_ID")))
	file.VPCID = cmp.Or(f.vpc, file.VPCID)
	if given := strings.Fields(strings.Join(f.vSwitches, " ")); len(given) > 0 {
		file.VSwitchIDs = given
	}
	var missing []string
	if file.Region == "" {
		missing = append(missing, "--region")
	}
	if file.VPCID == "" && !f.cleanup {
		missing = append(missing, "--vpc")
	}
	if len(file.VSwitchIDs) == 0 && !f.cleanup {
		missing = append(missing, "--vswitches")
	}
	if len(missing) > 0 {
		return nil, nil, fmt.Errorf("give %s (see ccmctl selftest --help)", strings.Join(missing, ", "))
	}
	recorder := selftest.NewRecorder(a.transport)
	options := config.Options{Getenv: a.getenv, PublicNetwork: a.network == "public", Transport: recorder}
	cloud, err := config.ConnectRemote(ctx, file, options, nil)
	return cloud, recorder, err
}

func (a *app) selftest(ctx context.Context, f selftestFlags) error {
	if f.run != "" {
		return errors.New("--run goes with --cleanup")
	}
	cloud, recorder, err := a.connectAccount(ctx, f)
	if err != nil {
		return err
	}
	key, err := selftest.NewKey()
	if err != nil {
		return err
	}
	settings := cloud.Settings
	board := a.newBoard()
	options := selftest.Options{API: cloud.API, Recorder: recorder, RunID: selftest.NewRunID(), Key: key, Progress: board.set,
		VPCID: settings.VPCID, VSwitchIDs: settings.VSwitchIDs, ResourceGroupID: settings.ResourceGroupID, InstanceID: f.instance}
	a.progress("Looking at the VPC")
	test, err := selftest.Prepare(ctx, options)
	a.progress("")
	if err == nil || openapi.IsPermission(err) {
		a.announcePermissions()
	}
	if err != nil {
		return fmt.Errorf("nothing was created: %w", err)
	}
	a.announceResources(options)
	for _, warning := range test.Warnings {
		a.warn("%s", warning)
	}
	if err := a.agree(ctx, f.yes); err != nil {
		return err
	}
	if err := checkWritable(f.report); err != nil {
		return fmt.Errorf("nothing was created: %w", err)
	}

	cleanup := a.cleanupCommand(settings.Region, options.RunID)
	fmt.Fprintf(a.errOut, "Run %s has started. Ctrl-C ends it and cleans up. If it is killed, run:\n  %s\n\n", options.RunID, cleanup)
	ctx, release := a.shield(ctx)
	defer release()
	keepQuiet := context.AfterFunc(ctx, func() {
		board.say("Interrupted: removing what was made. A second Ctrl-C leaves it in place, still billed, until you run:\n  " + cleanup)
	})
	board.start()
	result := test.Run(ctx)
	keepQuiet()
	board.stop()
	return a.conclude(test, result, f.report, cleanup)
}

// conclude shows and saves a result, and chooses the exit status.
func (a *app) conclude(test *selftest.Test, result *selftest.Result, path, cleanup string) error {
	errs := []error{a.print(result, func(paint terminal.Palette) { printSelftest(a.out, result, paint) })}
	if path != "" {
		errs = append(errs, a.saveReport(test, result, path))
	}
	if !result.Cleanup.Complete {
		a.warn("what is left may be billed; to remove it, run: %s", cleanup)
		errs = append(errs, errNotClean)
	}
	if result.Interrupted {
		errs = append(errs, errInterrupted)
	}
	return cmp.Or(errors.Join(errs...), findings(result.Count(selftest.Failed) > 0))
}

var errNotClean = errors.New("the clean-up is not complete")

// checkWritable keeps a wrong path from showing only when the run is over. An earlier report stays as it is until then.
func checkWritable(path string) error {
	if path == "" {
		return nil
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return fmt.Errorf("--report: %w", err)
	}
	return file.Close()
}

func (a *app) saveReport(test *selftest.Test, result *selftest.Result, path string) error {
	report, err := test.Report(result)
	if err != nil {
		return err
	}
	if err := os.WriteFile(path, report, 0o600); err != nil {
		return fmt.Errorf("write the report: %w", err)
	}
	fmt.Fprintf(a.errOut, "The report is in %s. Please send it to the project, also if all went well.\n", terminal.Plain(path))
	return nil
}

// cleanupCommand reaches the same account in the same way.
func (a *app) cleanupCommand(region, run string) string {
	command := fmt.Sprintf("ccmctl selftest --region %s --cleanup --run %s", region, run)
	if a.cloudConfig != "" {
		command += fmt.Sprintf(" --cloud-config %q", a.cloudConfig)
	}
	if a.network != "public" {
		command += " --network " + a.network
	}
	return command
}

func (a *app) agree(ctx context.Context, agreed bool) error {
	if agreed {
		return nil
	}
	if !a.interactive {
		return errors.New("nothing was created: there is no terminal to ask at, so give --yes to agree")
	}
	fmt.Fprint(a.errOut, "Create these billed resources? [y/N] ")
	answer := strings.ToLower(a.readLine(ctx))
	fmt.Fprintln(a.errOut)
	if answer != "y" && answer != "yes" {
		return errors.New("nothing was created: the answer was not yes")
	}
	return nil
}

// shieldProcess keeps the process alive for its clean-up when its terminal closes, or when Ctrl-C ends the reader of its output too.
func shieldProcess(ctx context.Context) (context.Context, context.CancelFunc) {
	signal.Ignore(syscall.SIGPIPE)
	if signal.Ignored(syscall.SIGHUP) { // As under nohup.
		return context.WithCancel(ctx)
	}
	return signal.NotifyContext(ctx, syscall.SIGHUP)
}

func (a *app) cleanUp(ctx context.Context, f selftestFlags) error {
	if f.report != "" {
		return errors.New("--cleanup tests nothing, so it has no --report")
	}
	cloud, _, err := a.connectAccount(ctx, f)
	if err != nil {
		return err
	}
	board := a.newBoard()
	board.start()
	cleanup, err := selftest.CleanUp(ctx, cloud.API, f.run, board.set)
	board.stop()
	if err != nil {
		return err
	}
	err = a.print(cleanup, func(terminal.Palette) { printCleanup(a.out, *cleanup) })
	if !cleanup.Complete {
		return cmp.Or(err, errNotClean)
	}
	return err
}
