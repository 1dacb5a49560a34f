// Package clusterid notices a changed cluster id. Cloud resources are known by that id, so a
// controller with another one would duplicate some of them, rewrite others and leave the rest behind.
package clusterid

import (
	"cmp"
	"context"
	"fmt"

	"k8s.io/client-go/kubernetes"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/vpc"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/gatewayview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

// ChangedError says that the cloud config has another id than the one in use.
type ChangedError struct {
	Configured, InUse string
	// Source is what shows the id in use.
	Source string

	record record
	// companion is set if the balancers of our own classes have yet another id, so that no id fits all.
	companion mark
}

func (e *ChangedError) Error() string {
	if e.companion.id != "" {
		return fmt.Sprintf("this cluster uses two ids, %q as %s shows, and %q as %s shows: "+
			"have the companion release its Services, and then set clusterID to %q",
			e.InUse, e.Source, e.companion.id, e.companion.source, e.InUse)
	}
	return fmt.Sprintf("clusterID is %q in the cloud config, but this cluster uses %q, as %s shows: set clusterID to %q. "+
		"To change it on purpose, first delete the LoadBalancer Services and Gateways under the old id, and then run: "+
		"kubectl -n %s annotate --overwrite lease %s %s=%s",
		e.Configured, e.InUse, e.Source, e.InUse, leaseNamespace, e.record, idAnnotation, e.Configured)
}

// mark is a cluster id, and where it was seen. The zero value means that none was.
type mark struct{ id, source string }

func (m mark) compare(configured string, kept record) error {
	if m.id == "" || m.id == configured {
		return nil
	}
	return &ChangedError{Configured: configured, InUse: m.id, Source: m.source, record: kept}
}

// Checker compares the configured id, which is that of Policy, with the one in use.
type Checker struct {
	Client kubernetes.Interface
	// Gateways is nil unless the controller serves them.
	Gateways gatewayview.Client
	Policy   services.Policy
	Products map[alibaba.Kind]services.Product
	// Engines has the kinds of balancer that the controller serves.
	Engines map[alibaba.Kind]*engine.Engine
	// VPC is nil if the controller keeps no routes.
	VPC           *vpc.Client
	RouteTableIDs []string
	// ReadOnly leaves the id unrecorded.
	ReadOnly bool
}

// Check returns a *ChangedError if the id has changed. After any other error it may be called again.
// Only the first start in a cluster asks the cloud, as it records what it finds.
func (c Checker) Check(ctx context.Context) error {
	configured := c.Policy.ClusterID
	kept := fullRecord
	if c.Policy.Companion {
		kept = companionRecord
	}
	inUse, err := kept.read(ctx, c.Client)
	if err != nil {
		return err
	}
	if inUse.id != "" {
		return inUse.compare(configured, kept)
	}
	inUse, err = c.survey(ctx)
	if err != nil {
		return err
	}
	if !c.ReadOnly {
		err = kept.write(ctx, c.Client, cmp.Or(inUse.id, configured))
	}
	return cmp.Or(inUse.compare(configured, kept), err)
}

// CheckRecord is Check for those who only look: it compares with the recorded id, if there is one that they may read.
func CheckRecord(ctx context.Context, client kubernetes.Interface, configured string) error {
	return fullRecord.check(ctx, client, configured)
}

// CheckCompanionRecord is CheckRecord for the id of a companion.
func CheckCompanionRecord(ctx context.Context, client kubernetes.Interface, configured string) error {
	return companionRecord.check(ctx, client, configured)
}
