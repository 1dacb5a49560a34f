package gateway

import (
	"context"
	"errors"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/gatewayview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/gateways"
)

func (c *Controller) writeStatuses(ctx context.Context) {
	for {
		name, closed := c.statuses.Get()
		if closed || ctx.Err() != nil {
			return
		}
		c.writing.Add(1)
		write := c.writeGateway
		if name.Namespace == "" {
			write = c.writeClass
		}
		if err := write(ctx, name); err != nil && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Cannot write a status of the Gateway API", "object", name.String())
			c.retrying.Store(name, true)
			c.statuses.AddRateLimited(name)
		} else {
			c.retrying.Delete(name)
			c.statuses.Forget(name)
		}
		c.statuses.Done(name)
		c.writing.Add(-1)
	}
}

// unlessSuperseded drops the error for an object that has changed or gone meanwhile, as that change queues it again.
func unlessSuperseded(err error) error {
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// writeGateway brings the status of a Gateway, and its part in those of its routes, up to date.
func (c *Controller) writeGateway(ctx context.Context, name cache.ObjectName) error {
	objects := c.Caches.Objects
	var errs []error
	var resolution *gateways.Resolution
	routes := objects.RoutesOf(name)
	if gateway := objects.Gateway(name); gateway != nil {
		standIn := gateways.StandIn(gateway, objects.Class(gateway.Spec.GatewayClassName))
		if standIn.Spec.Type == v1.ServiceTypeLoadBalancer {
			_, err := c.source.WriteStatus(ctx, gateway, standIn.Status)
			errs = append(errs, unlessSuperseded(err))
			resolution = gateways.Resolve(standIn, objects)
			routes = resolution.Routes
		}
	}
	for _, route := range routes {
		errs = append(errs, c.writeRoute(ctx, route, c.source.RouteStatus(route, name, resolution)))
	}
	return errors.Join(errs...)
}

func (c *Controller) writeRoute(ctx context.Context, route *gatewayview.Route, status gatewayv1.RouteStatus) error {
	if equality.Semantic.DeepEqual(status, route.Status) {
		return nil
	}
	return unlessSuperseded(route.WriteStatus(ctx, c.Clients.Gateway, status))
}

// writeClass gives one of our classes its status, and the standard finalizer for as long as a Gateway names it.
func (c *Controller) writeClass(ctx context.Context, name cache.ObjectName) (err error) {
	class := c.Caches.Class(gatewayv1.ObjectName(name.Name))
	if !gateways.IsOurs(class) {
		return nil
	}
	client := c.Clients.Gateway.GatewayClasses()
	if status := gateways.ClassStatus(class); !equality.Semantic.DeepEqual(status, class.Status) {
		changed := *class
		changed.Status = status
		if class, err = client.UpdateStatus(ctx, &changed, metav1.UpdateOptions{}); err != nil {
			return unlessSuperseded(fmt.Errorf("write the status of the GatewayClass: %w", err))
		}
	}
	const finalizer = gatewayv1.GatewayClassFinalizerGatewaysExist
	used := slices.ContainsFunc(c.Caches.Gateways(), func(g *gatewayv1.Gateway) bool { return string(g.Spec.GatewayClassName) == name.Name })
	marked := class.ObjectMeta
	switch has := slices.Contains(class.Finalizers, finalizer); {
	case has && !used:
		marked.Finalizers = lists.Missing(class.Finalizers, []string{finalizer})
	case !has && used && class.DeletionTimestamp == nil:
		marked.Finalizers = append(slices.Clone(class.Finalizers), finalizer)
	default:
		return nil
	}
	_, err = client.Patch(ctx, name.Name, types.MergePatchType, gateways.MarksPatch(class.ObjectMeta, marked), metav1.PatchOptions{})
	if err != nil {
		return unlessSuperseded(fmt.Errorf("write the finalizer of the GatewayClass: %w", err))
	}
	return nil
}
