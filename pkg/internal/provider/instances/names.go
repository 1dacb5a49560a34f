package instances

import (
	"context"
	"fmt"
	"regexp"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/ecs"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/nodeinfo"
)

// idInName finds an instance ID as a part of a name, as in cn-hangzhou.i-bp1abc. It also knows
// the default host name of ECS, iZbp1abcZ, which the kubelet turns to lower case.
var idInName = regexp.MustCompile(`(?:^|[.-])(?:i-([a-z0-9]{8,})|iz([a-z0-9]{8,})z)(?:$|[.-])`)

// findByName serves a node that reports no address, which is the default since Kubernetes 1.29.
func (i *Instances) findByName(ctx context.Context, node *v1.Node) (ecs.Instance, error) {
	found, err := i.instancesNamed(ctx, node.Name)
	if err != nil {
		return ecs.Instance{}, err
	}
	switch {
	case len(found) > 1:
		var ids []string
		for _, instance := range found {
			ids = append(ids, instance.ID)
		}
		return ecs.Instance{}, unmatched("its name is the host name of several instances, %v", ids)
	case len(found) == 0 && i.options.ClusterTag != "":
		return ecs.Instance{}, unmatched("no instance in the VPC with the tag %q has its name as ID or host name", i.options.ClusterTag)
	case len(found) == 0:
		return ecs.Instance{}, unmatched("no instance in the VPC has its name as ID or host name")
	}

	// A machine from a custom image can bear another's name, and a provider ID cannot be corrected later.
	nodes, err := i.options.Nodes.List(labels.Everything())
	if err != nil {
		return ecs.Instance{}, fmt.Errorf("listing nodes: %w", err)
	}
	for _, other := range nodes {
		id, err := nodeinfo.ParseProviderID(other.Spec.ProviderID)
		if err == nil && id.InstanceID == found[0].ID && other.Name != node.Name {
			return ecs.Instance{}, unmatched("its name leads to instance %s, which is node %s already", id.InstanceID, other.Name)
		}
	}
	return found[0], nil
}

// instancesNamed tries an ID in the name first, because host names take a read of the whole VPC.
func (i *Instances) instancesNamed(ctx context.Context, name string) ([]ecs.Instance, error) {
	if match := idInName.FindStringSubmatch(name); match != nil {
		id := nodeinfo.ProviderID{Region: i.options.ECS.Region(), InstanceID: "i-" + match[1] + match[2]}
		instance, found, err := get(ctx, i.byID, id)
		if err != nil {
			return nil, err
		}
		if found && i.options.ECS.InVPC(instance, i.options.ClusterTag) {
			return []ecs.Instance{instance}, nil
		}
	}
	found, _, err := i.byHostName.Get(ctx, name)
	return found, err
}

func unmatched(format string, args ...any) error {
	return fmt.Errorf("the node has neither a provider ID nor an internal IPv4 address, and %s: "+
		"give the kubelet --provider-id or --node-ip", fmt.Sprintf(format, args...))
}
