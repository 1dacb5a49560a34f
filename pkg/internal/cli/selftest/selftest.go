// Package selftest shows whether the controller works in an account. It takes a private CLB and a private NLB through their
// lives with the controller's own code, asks the cloud what the vendor's documents leave open, and removes all that it made.
package selftest

import (
	"context"
	"crypto/rsa"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/ecs"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/vpc"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/config"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
)

// Options say where a run takes place.
type Options struct {
	API *openapi.Client
	// Recorder is the client's transport.
	Recorder *Recorder
	// RunID comes from NewRunID, and Key from NewKey.
	RunID string
	Key   *rsa.PrivateKey

	VPCID, ResourceGroupID string
	VSwitchIDs             []string
	// InstanceID is an ECS instance that may be registered as a backend. Without one, what needs a backend is skipped.
	InstanceID string
	// Progress is told what each part of the run turns to, and "" when a part has ended. Its calls may overlap.
	Progress func(part, doing string)
}

// Test is a run that is ready to start.
type Test struct {
	Options
	// Warnings are for the user to see before they agree to the run.
	Warnings []string
	lanes    []*lane
}

// Prepare checks the options against the account. It only reads.
func Prepare(ctx context.Context, options Options) (*Test, error) {
	t := &Test{Options: options}
	if err := t.checkVSwitches(ctx); err != nil {
		return nil, err
	}
	backend, err := t.findBackend(ctx)
	if err != nil {
		return nil, err
	}
	settings := config.Settings{ClusterID: ClusterID, VPCID: t.VPCID, VSwitchIDs: t.VSwitchIDs, ResourceGroupID: t.ResourceGroupID,
		DisablePublicSLB: true}
	for _, kind := range []alibaba.Kind{alibaba.CLB, alibaba.NLB} {
		cluster, err := newCluster(t.API, settings, t.RunID, kind)
		if err != nil {
			return nil, err
		}
		t.lanes = append(t.lanes, &lane{Options: options, cluster: cluster, backend: backend, findings: map[string]finding{}})
	}
	return t, nil
}

func (t *Test) checkVSwitches(ctx context.Context) error {
	network, err := vpc.New(t.API, t.VPCID)
	if err != nil {
		return err
	}
	all, err := network.VSwitches(ctx)
	if err != nil {
		return fmt.Errorf("list the vSwitches of %s: %w", t.VPCID, err)
	}
	if len(all) == 0 {
		return fmt.Errorf("this credential sees no VPC %s with a vSwitch in %s", t.VPCID, t.API.Region())
	}
	zones := map[string]bool{}
	for _, id := range t.VSwitchIDs {
		i := slices.IndexFunc(all, func(v vpc.VSwitch) bool { return v.ID == id })
		if i < 0 {
			return fmt.Errorf("%s has no vSwitch %s, but it has %s", t.VPCID, id, describeVSwitches(all))
		}
		zones[all[i].Zone] = true
	}
	if len(zones) < 2 {
		t.Warnings = append(t.Warnings, "the vSwitches are in one zone, and in most regions an NLB needs two")
	}
	return nil
}

func describeVSwitches(vSwitches []vpc.VSwitch) string {
	var texts []string
	for _, v := range vSwitches {
		texts = append(texts, v.ID+" in "+v.Zone)
	}
	return lists.Some(texts)
}

// findBackend returns nil if no instance is given.
func (t *Test) findBackend(ctx context.Context) (*ecs.Instance, error) {
	if t.InstanceID == "" {
		return nil, nil
	}
	compute, err := ecs.New(t.API, t.VPCID)
	if err != nil {
		return nil, err
	}
	found, err := compute.Instances(ctx, t.API.Region(), []string{t.InstanceID})
	instance, exists := found[t.InstanceID]
	if err == nil && !exists {
		err = compute.CheckInstanceAccess(ctx)
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("look up the instance %s: %w", t.InstanceID, err)
	case !exists:
		return nil, fmt.Errorf("there is no instance %s in %s", t.InstanceID, t.API.Region())
	case instance.VPCID != t.VPCID:
		return nil, fmt.Errorf("the instance %s is not in %s", t.InstanceID, t.VPCID)
	case instance.Status != "Running":
		return nil, fmt.Errorf("the instance %s is %s, and only a running one can be a backend", t.InstanceID, instance.Status)
	}
	return &instance, nil
}

// Run does the test. Cancelling ctx ends it early, but does not keep it from removing what it has made.
func (t *Test) Run(ctx context.Context) *Result {
	started := time.Now()
	var running sync.WaitGroup
	for _, l := range t.lanes {
		running.Go(func() { l.run(ctx) })
	}
	running.Wait()

	result := &Result{Run: t.RunID, Region: t.API.Region(), Interrupted: ctx.Err() != nil}
	sweep := &sweep{api: t.API, run: t.RunID, ledger: t.Recorder.ledger, progress: t.Progress}
	for _, l := range t.lanes {
		result.Checks = append(result.Checks, l.checks...)
		sweep.sources = append(sweep.sources, l.sources...)
	}
	cleanup := sweep.do(context.WithoutCancel(ctx))
	result.Cleanup = *cleanup

	exchanges := t.Recorder.all()
	result.Answers = answers(t.lanes, exchanges)
	result.Calls, result.Jobs = callTimes(exchanges), jobTimes(exchanges)
	result.Seconds = seconds(time.Since(started))
	return result
}

// patience is how long a read is repeated until it shows a write.
const patience = 2 * time.Minute

// errNotShown says that reads went on showing something else.
var errNotShown = errors.New("reads still differ after " + patience.String())

// await repeats a look, which returns what is amiss, until nothing is.
func await(ctx context.Context, look func() error) error { return awaitBy(ctx, 1, look) }

// awaitClosely is await for what is being timed.
func awaitClosely(ctx context.Context, look func() error) error { return awaitBy(ctx, 4, look) }

// awaitBy pauses between looks for a fraction of the time that it has waited so far.
func awaitBy(ctx context.Context, divisor int, look func() error) error {
	for started := time.Now(); ; {
		err := look()
		waited := time.Since(started)
		switch {
		case err == nil || hopeless(err):
			return err
		case waited >= patience:
			return fmt.Errorf("%w: %w", errNotShown, err)
		}
		if err := sleep(ctx, min(max(waited/time.Duration(divisor), time.Second), 10*time.Second)); err != nil {
			return err
		}
	}
}

// hopeless reports whether trying again within minutes is of no use.
func hopeless(err error) bool {
	return errors.Is(err, context.Canceled) || openapi.IsPermission(err) || openapi.IsAuthentication(err) || openapi.IsAccount(err)
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}
