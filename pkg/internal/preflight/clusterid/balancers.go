package clusterid

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/driver"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/nodeinfo"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/gateways"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

// sampleSize is how many balancers are read at once. One bulk read takes that many.
const sampleSize = 10

// marksOfBalancers reads the balancers of the newest Services under one set of labels and finalizers, until some show an id.
func (c Checker) marksOfBalancers(ctx context.Context, nodes []v1.Node, under applied.Marks) ([]mark, error) {
	if len(c.Engines) == 0 {
		return nil, nil
	}
	list, err := c.Client.CoreV1().Services(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("list the Services: %w", err)
	}
	if under == applied.Own {
		standIns, err := c.standIns(ctx)
		if err != nil {
			return nil, err
		}
		list.Items = append(list.Items, standIns...)
	}
	// A Service that was restored from another cluster's backup has no address, so it does not speak for that cluster here.
	served := slices.DeleteFunc(list.Items, func(service v1.Service) bool {
		return len(service.Status.LoadBalancer.Ingress) == 0 || applied.MarksOf(&service) != under || len(c.kindsOf(&service)) == 0
	})
	slices.SortStableFunc(served, func(a, b v1.Service) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) })

	for sample := range slices.Chunk(served, sampleSize) {
		found := make([][]mark, len(sample))
		var reads errgroup.Group
		for i := range sample {
			reads.Go(func() (err error) {
				found[i], err = c.marksOf(ctx, &sample[i], nodes)
				return err
			})
		}
		err := reads.Wait()
		marks := slices.Concat(found...)
		if len(marks) > 0 || err != nil {
			return marks, err
		}
	}
	return nil, nil
}

// standIns lists those of the Gateways. One that is none of ours asks for no balancer.
func (c Checker) standIns(ctx context.Context) (standIns []v1.Service, err error) {
	if c.Gateways == nil {
		return nil, nil
	}
	list, err := c.Gateways.Gateways(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return nil, nil // Missing CRDs or permissions must not keep Services waiting.
	}
	if err != nil {
		return nil, fmt.Errorf("list the Gateways: %w", err)
	}
	for i := range list.Items {
		standIns = append(standIns, *gateways.StandIn(&list.Items[i], nil))
	}
	return standIns, nil
}

// kindsOf lists the kinds that serve a Service and that this controller reads. A Service that is moving can have two.
func (c Checker) kindsOf(service *v1.Service) []alibaba.Kind {
	var kinds []alibaba.Kind
	for _, balancer := range c.Policy.Select(service) {
		hasAddress := len(balancer.Side.View(service).Status.LoadBalancer.Ingress) > 0
		if balancer.Role != services.Leaving && hasAddress && c.Engines[balancer.Kind] != nil {
			kinds = append(kinds, balancer.Kind)
		}
	}
	return kinds
}

// marksOf returns the ids on what was made for one Service, from the first of its balancers that shows any.
func (c Checker) marksOf(ctx context.Context, service *v1.Service, nodes []v1.Node) ([]mark, error) {
	for _, kind := range c.kindsOf(service) {
		if marks, err := c.marksOn(ctx, kind, service, nodes); len(marks) > 0 || err != nil {
			return marks, err
		}
	}
	return nil, nil
}

func (c Checker) marksOn(ctx context.Context, kind alibaba.Kind, service *v1.Service, nodes []v1.Node) ([]mark, error) {
	d := c.Policy.BuildAlone(c.Products[kind], service)
	product := c.Engines[d.Kind].Driver()
	query := driver.Query{Owner: d.Owner, ReuseID: d.ReuseID, LastID: d.LastID, Expected: true, SharedGroups: d.SharedGroups()}
	observed, err := product.Read(ctx, query)
	if err != nil || observed.Instance == nil {
		return nil, unlessHopeless(service, err)
	}
	source := fmt.Sprintf("the balancer %s of %s/%s", observed.Instance.ID, service.Namespace, service.Name)
	var backends map[string]bool
	if len(d.SharedGroups()) > 0 {
		backends, err = c.backendsOf(ctx, d.Owner, nodes)
		if err != nil {
			return nil, err
		}
	}
	descriptions, err := ownDescriptions(ctx, product, d, observed, backends)
	if err != nil {
		return nil, unlessHopeless(service, err)
	}

	var marks []mark
	for _, description := range descriptions {
		named, ok := d.Owner.Naming.Parse(description)
		if ok && named.Kind == d.Owner.Kind && named.Namespace == d.Owner.Namespace && named.Name == d.Owner.Name {
			marks = append(marks, mark{named.ClusterID, source})
		}
	}
	// The tag is written only once, so it may be older than the descriptions.
	tag := observed.Instance.Tags[model.ClusterTag]
	if len(marks) == 0 && d.ReuseID == "" && tag != "" {
		marks = append(marks, mark{tag, source})
	}
	return marks, nil
}

// unlessHopeless drops an error that concerns this one Service. A permission may be granted at any
// moment, and the controller would then write under an id that was never checked.
func unlessHopeless(service *v1.Service, err error) error {
	if ifPassing(err) != nil || openapi.IsPermission(err) {
		return fmt.Errorf("read the balancer of %s/%s: %w", service.Namespace, service.Name, err)
	}
	return nil
}

// ownDescriptions returns the descriptions of the Service's listeners, and of its backends in shared groups.
// On a shared instance, a Service of the same name in another cluster may have listeners and backends too.
func ownDescriptions(
	ctx context.Context, product driver.Driver, d *services.State, observed *model.Observed, backends map[string]bool,
) ([]string, error) {
	var descriptions []string
	for _, wanted := range d.Listeners {
		listener := observed.Listener(wanted.Port)
		if d.OwnsListeners && listener != nil {
			descriptions = append(descriptions, listener.Description)
		}
	}
	for _, group := range observed.Groups {
		if !slices.Contains(d.SharedGroups(), group.ID) {
			continue
		}
		members, err := product.Members(ctx, group)
		if err != nil {
			return nil, err
		}
		for _, member := range members {
			if backends[member.ID] || backends[member.IP] {
				descriptions = append(descriptions, member.Description)
			}
		}
	}
	return descriptions, nil
}

// backendsOf returns the instances of the Nodes, and the addresses of a Service's pods.
func (c Checker) backendsOf(ctx context.Context, owner model.Owner, nodes []v1.Node) (map[string]bool, error) {
	backends := map[string]bool{}
	for i := range nodes {
		id, managed := nodeinfo.ManagedInstance(&nodes[i])
		if managed {
			backends[id.InstanceID] = true
		}
	}
	ofService := metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + owner.Name}
	list, err := c.Client.DiscoveryV1().EndpointSlices(owner.Namespace).List(ctx, ofService)
	if err != nil {
		return nil, fmt.Errorf("list the EndpointSlices: %w", err)
	}
	for _, slice := range list.Items {
		for _, endpoint := range slice.Endpoints {
			for _, address := range endpoint.Addresses {
				backends[address] = true
			}
		}
	}
	return backends, nil
}
