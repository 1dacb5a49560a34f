package orphans

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/driver"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/nodeinfo"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/standin"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

// cluster is what exists now, in all namespaces.
type cluster struct {
	// owners has every Service, of whatever type, and the stand-in of every Gateway, by its owner tag.
	owners map[string]*v1.Service
	// gatewaysHidden is set if the user may not list Gateways.
	gatewaysHidden bool
	// named has each id and address that a Service or the kubeconfig lays claim to.
	named map[string]bool
	// mentioned says where an id or address appears in an annotation that the controller does not read.
	mentioned map[string]string
	instances map[string]bool
	podRanges map[netip.Prefix]bool
	// all has the Services and the stand-ins.
	all []*v1.Service
}

func (c *cluster) names(asset driver.Asset) bool { return c.named[asset.ID] || c.named[asset.Address] }

// mayUse reports whether the Service or Gateway with an owner tag may exist, and have a use for a kind of balancer.
// A Service has none if it has settled on the other kind, and all trace of a move is gone. A rollback of the controller can leave it so.
func (c *cluster) mayUse(owner string, kind alibaba.Kind) bool {
	service := c.owners[owner]
	if service == nil {
		return c.hides(owner)
	}
	if standin.Is(service) {
		return true
	}
	onlyOther := func(s *v1.Service) bool {
		return slices.Equal(applied.Kinds(s), []alibaba.Kind{kind.Other()}) && applied.NewKind(s) != kind
	}
	settled := len(service.Status.LoadBalancer.Ingress) > 0 && onlyOther(service) && onlyOther(applied.Restored(service))
	return !settled || annotation.MoveTarget(service.Annotations) == kind || annotation.GarblesMove(service.Annotations)
}

// hasPodAt reports whether a pod of the cluster has one of the addresses.
func (f *Finder) hasPodAt(ctx context.Context, addresses []netip.Addr) (bool, error) {
	for _, address := range addresses {
		atAddress := metav1.ListOptions{FieldSelector: "status.podIP=" + address.String()}
		pods, err := f.Client.CoreV1().Pods(metav1.NamespaceAll).List(ctx, atAddress)
		if err != nil {
			return false, fmt.Errorf("list the Pods: %w", err)
		}
		for i := range pods.Items {
			if status := pods.Items[i].Status; status.PodIP == address.String() && status.Phase == v1.PodRunning {
				return true, nil
			}
		}
	}
	return false, nil
}

// readCluster asks the API server itself, never a cache.
func (f *Finder) readCluster(ctx context.Context) (*cluster, error) {
	list, err := f.Client.CoreV1().Services(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("list the Services of all namespaces: %w", err)
	}
	nodes, err := f.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("list the Nodes: %w", err)
	}
	c := &cluster{
		owners: map[string]*v1.Service{}, named: map[string]bool{f.APIServer: true}, mentioned: map[string]string{},
		instances: map[string]bool{}, podRanges: map[netip.Prefix]bool{},
	}
	for i := range list.Items {
		service := &list.Items[i]
		c.addOwner(service)
		c.readAnnotations(service, service.Annotations)
	}
	if err := f.readGateways(ctx, c); err != nil {
		return nil, err
	}
	delete(c.named, "")
	for i := range nodes.Items {
		if id, err := nodeinfo.ParseProviderID(nodes.Items[i].Spec.ProviderID); err == nil {
			c.instances[id.InstanceID] = true
		}
		for _, podRange := range nodeinfo.PodCIDRs(&nodes.Items[i]) {
			c.podRanges[podRange] = true
		}
	}
	return c, nil
}

func (c *cluster) addOwner(service *v1.Service) {
	c.all = append(c.all, service)
	c.owners[services.DefaultName(service)] = service
	c.named[service.Labels[applied.Official.InstanceLabel()]] = true
	c.named[service.Labels[applied.Own.InstanceLabel()]] = true
	// A replace leaves only the status to say which instances a Service has, or waits for.
	for _, id := range applied.InstancesOf(service) {
		c.named[id] = true
	}
	for _, ingress := range service.Status.LoadBalancer.Ingress {
		c.named[ingress.IP], c.named[ingress.Hostname] = true, true
	}
}

func (c *cluster) readAnnotations(service *v1.Service, annotations map[string]string) {
	for key, value := range annotations {
		// It is a copy of an earlier manifest. What still counts of that is on the Service itself.
		if key == v1.LastAppliedConfigAnnotation {
			continue
		}
		// These stay in Git after a move, and keep no balancer in use.
		if key == annotation.Of(annotation.Retire) || key == annotation.Of(annotation.Publish) {
			continue
		}
		// A misspelt key counts too, and so does the record of a Service that was restored with a new UID.
		ours := strings.HasPrefix(key, annotation.Prefix) || strings.HasPrefix(key, annotation.LegacyPrefix) ||
			strings.HasPrefix(key, annotation.OwnPrefix)
		for word := range strings.FieldsFuncSeq(value, isSeparator) {
			if ours {
				c.named[word], c.named[strings.ToLower(word)] = true, true
			} else {
				c.mentioned[word] = fmt.Sprintf("the annotation %s of %s/%s", key, service.Namespace, service.Name)
			}
		}
	}
}

func isSeparator(c rune) bool { return strings.ContainsRune(" \t\r\n,;:@\"'", c) }

// mention returns an annotation of someone else's in which one of the assets appears, or "".
func (c *cluster) mention(assets []driver.Asset) string {
	var place string
	for _, asset := range assets {
		place = cmp.Or(place, c.mentioned[asset.ID], c.mentioned[asset.Address])
	}
	return place
}
