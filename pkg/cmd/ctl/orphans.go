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
	"k8s.io/client-go/tools/cache"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/ecs"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/pvtz"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/vpc"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/orphans"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/terminal"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/config"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/kubeview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/standin"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
)

func (a *app) orphansCommand() *cobra.Command {
	var deleting bool
	var confirmation string
	cmd := &cobra.Command{
		Use:   "orphans",
		Short: "List what the controller made for Services, Gateways and Nodes that are gone",
		Long: `Lists the cloud resources that this cluster's controller provably made for a Service, a Gateway or a Node that is gone.
It always reads all namespaces. If the controller runs pvtz, it lists the records that are left in the private zone too.

With --delete it asks you to type the cluster id, searches again, and deletes what both searches found.`,
		Args: cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.orphans(cmd.Context(), deleting, confirmation) },
	}
	cmd.Flags().BoolVar(&deleting, "delete", false, "Delete them, after a confirmation and a fresh check.")
	cmd.Flags().StringVar(&confirmation, "confirm", "", "The cluster id, in place of typing it.")
	a.controller.offer(cmd.Flags(), "cluster-cidr", "controllers")
	return cmd
}

func (a *app) orphans(ctx context.Context, deleting bool, confirmation string) error {
	if a.namespace != "" {
		return errors.New("orphans belong to no namespace, so -n cannot narrow them down; leave it out")
	}
	if confirmation != "" && !deleting {
		return errors.New("--confirm goes with --delete")
	}
	finder, err := a.newFinder(ctx, deleting)
	if err != nil {
		return err
	}
	clusterID := finder.Settings.ClusterID
	if clusterID == config.DefaultClusterID {
		if deleting {
			return orphans.ErrSharedClusterID
		}
		a.warn("%v", orphans.ErrSharedClusterID)
	}
	a.progress("Searching the cloud")
	found, err := finder.Find(ctx)
	if err != nil {
		return err
	}
	if finder.Unjudged > 0 {
		a.warn("left out %s of Gateways, as you may not list the Gateways of all namespaces", terminal.Count(finder.Unjudged, "resource"))
	}
	if finder.ZoneProblem != nil {
		a.warn("left out the private zone: %v", finder.ZoneProblem)
	}
	count := len(lists.Only(found, func(o orphans.Orphan) bool { return o.KeptBecause == "" }))
	if deleting && count > 0 {
		if confirmation == "" {
			confirmation = a.askClusterID(ctx, found, count, clusterID)
		}
		if confirmation != clusterID {
			return fmt.Errorf("nothing was deleted: to confirm, type the cluster id %s, or give it in --confirm", clusterID)
		}
		if err := finder.Delete(ctx, found, a.counter("Deleting", count)); err != nil {
			return fmt.Errorf("nothing was deleted: %w", err)
		}
	}
	result := struct {
		ClusterID string           `json:"clusterID"`
		Orphans   []orphans.Orphan `json:"orphans"`
	}{clusterID, found}
	err = a.print(result, func(terminal.Palette) {
		printOrphans(a.out, found)
		if !deleting && count > 0 && clusterID != config.DefaultClusterID {
			fmt.Fprintf(a.out, "\n--delete would delete %s.\n", terminal.Count(count, "resource"))
		}
	})
	if slices.ContainsFunc(found, func(o orphans.Orphan) bool { return o.Error != "" }) {
		return cmp.Or(err, errors.New("not everything was deleted"))
	}
	if finder.ZoneProblem != nil && finder.ZoneProblem.Effect == problem.Fails {
		return cmp.Or(err, errors.New("could not read the private zone"))
	}
	return cmp.Or(err, findings(slices.ContainsFunc(found, func(o orphans.Orphan) bool { return !o.Deleted })))
}

func (a *app) newFinder(ctx context.Context, writable bool) (*orphans.Finder, error) {
	if err := a.open(ctx); err != nil {
		return nil, err
	}
	cloud, err := a.connectCloud(ctx, writable)
	if err != nil {
		return nil, err
	}
	// With the config of one cluster and the kubeconfig of another, every balancer of the first would look orphaned.
	own, source, err := a.clusterConfig(ctx)
	if err != nil && !errors.Is(err, errNoConfigMap) {
		return nil, err
	}
	if err == nil && own.ClusterID != cloud.Settings.ClusterID {
		return nil, fmt.Errorf("%s has the cluster id %s, but %s has %s; the kubeconfig is for another cluster",
			a.cloudConfig, cloud.Settings.ClusterID, source, own.ClusterID)
	}
	reconciler, reconcilerErr := a.newReconciler(cloud, &kubeview.View{})
	machines, machinesErr := ecs.New(cloud.API, cloud.Settings.VPCID)
	network, networkErr := vpc.New(cloud.API, cloud.Settings.VPCID)
	if err := errors.Join(reconcilerErr, machinesErr, networkErr); err != nil {
		return nil, err
	}
	var zone *pvtz.Client
	if a.controller.publishesNames() {
		zone = pvtz.New(cloud.API, cloud.Settings.PrivateZone.ID)
	}
	return &orphans.Finder{
		Client: a.client, Gateways: a.gateways, Settings: cloud.Settings, ECS: machines, VPC: network, Zone: zone,
		ClusterCIDRs: a.controller.clusterCIDRs, APIServer: a.apiServer,
		Engines: map[alibaba.Kind]*engine.Engine{alibaba.CLB: reconciler.Engine(alibaba.CLB), alibaba.NLB: reconciler.Engine(alibaba.NLB)},
	}, nil
}

func (a *app) askClusterID(ctx context.Context, found []orphans.Orphan, count int, clusterID string) string {
	a.progress("")
	printOrphans(a.errOut, found)
	fmt.Fprintf(a.errOut, "\nThis deletes %s for good. To go on, type the cluster id (%s): ", terminal.Count(count, "resource"), clusterID)
	defer fmt.Fprintln(a.errOut)
	return a.readLine(ctx)
}

func printOrphans(out io.Writer, found []orphans.Orphan) {
	if len(found) == 0 {
		fmt.Fprintln(out, "No orphans.")
		return
	}
	rows := [][]string{{"TYPE", "ID", "ADDRESS", "MADE FOR", "STATE"}}
	for _, o := range found {
		state := "orphaned"
		switch {
		case o.KeptBecause != "":
			state = "kept: " + o.KeptBecause
		case o.Error != "":
			state = "not deleted: " + o.Error
		case o.Deleted:
			state = "deleted"
		}
		madeFor := cmp.Or(o.Service, o.Owner)
		if o.IsRecord() {
			madeFor = o.Name
		}
		if namespace, name, known := strings.Cut(o.Gateway, "/"); known {
			madeFor = standin.Name(cache.NewObjectName(namespace, name)).String()
		}
		rows = append(rows, []string{o.Type, o.ID, o.Address, madeFor, state})
	}
	table(out, rows)
}
