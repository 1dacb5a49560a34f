package lint

import (
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/manifest"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/gatewayview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/gateways"
)

// This file takes the manifests for the cluster, as far as the Gateway API goes, and says which of its objects are ours.

// Skip is a Gateway or a route that was not checked.
type Skip struct {
	File      string `json:"file"`
	Line      int    `json:"line"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Message   string `json:"message"`
}

// gatewayFiles implements gateways.Backends. Of two manifests for one object, the last is the one that others refer to.
type gatewayFiles struct {
	set      *manifest.Set
	objects  *gatewayview.Objects
	services map[cache.ObjectName]backendFile
	ours     []gatewayFile
}

type backendFile struct {
	manifest.Stored
	source *manifest.Service
}

type gatewayFile struct {
	*gatewayv1.Gateway
	source *manifest.GatewayObject
}

func readGatewayFiles(set *manifest.Set, assumed Assumptions) *gatewayFiles {
	f := &gatewayFiles{set: set, objects: gatewayview.NewObjects(), services: map[cache.ObjectName]backendFile{}}
	if len(set.GatewayAPI) == 0 {
		return f
	}
	for _, name := range assumed.Classes {
		f.objects.Put(&gatewayv1.GatewayClass{
			ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: gatewayv1.GatewayClassSpec{ControllerName: gateways.ControllerName}})
	}
	for _, source := range set.GatewayAPI {
		// A class whose controllerName is lost says nothing of whose it is.
		if class, ok := source.Object.(*gatewayv1.GatewayClass); !source.ForHTTP && (!ok || class.Spec.ControllerName != "") {
			f.objects.Put(source.AsWritten())
			f.objects.Put(set.Namespace(source.GetNamespace(), nil))
		}
	}
	for _, source := range set.Services {
		f.services[cache.MetaObjectToName(source)] = backendFile{source.AsBackend(), source}
	}
	for _, source := range set.GatewayAPI {
		if gateway, ok := source.AsWritten().(*gatewayv1.Gateway); ok && gateways.IsOurs(f.classOf(gateway)) {
			f.ours = append(f.ours, gatewayFile{gateway, source})
		}
	}
	return f
}

func (f *gatewayFiles) classOf(gateway *gatewayv1.Gateway) *gatewayv1.GatewayClass {
	return f.objects.Class(gateway.Spec.GatewayClassName)
}

func (f *gatewayFiles) standIn(gateway *gatewayv1.Gateway) *v1.Service {
	standIn := gateways.StandIn(gateway, f.classOf(gateway))
	delete(standIn.Annotations, annotation.Record)
	return standIn
}

func (f *gatewayFiles) standIns() (all []*v1.Service) {
	for _, g := range f.ours {
		all = append(all, f.standIn(g.Gateway))
	}
	return all
}

func (f *gatewayFiles) Service(name cache.ObjectName) *v1.Service { return f.services[name].Service }

func (*gatewayFiles) SlicesOf(*v1.Service) []*discoveryv1.EndpointSlice { return nil }

// last finds the last manifest of an object.
func (f *gatewayFiles) last(kind string, object metav1.Object) (found *manifest.GatewayObject) {
	for _, source := range f.set.GatewayAPI {
		if source.Kind == kind && cache.MetaObjectToName(source) == cache.MetaObjectToName(object) {
			found = source
		}
	}
	return found
}

// isOurs reports whether the mistakes of an object count.
func (f *gatewayFiles) isOurs(source *manifest.GatewayObject) bool {
	switch typed := source.Object.(type) {
	case *gatewayv1.GatewayClass:
		return gateways.IsOurs(typed) || typed.Spec.ControllerName == ""
	case *gatewayv1.Gateway:
		return gateways.IsOurs(f.classOf(typed)) || source.IsAdrift()
	}
	return source.IsAdrift() || slices.ContainsFunc(f.ours, func(g gatewayFile) bool { return source.Concerns(g.Gateway, f.objects) })
}

// covers reports whether the files are likely to have all grants of a namespace, as they have one, or a Service of it.
func (f *gatewayFiles) covers(namespace string) bool {
	return len(f.objects.Grants(namespace)) > 0 ||
		slices.ContainsFunc(f.set.Services, func(s *manifest.Service) bool { return s.Namespace == namespace })
}

func (f *gatewayFiles) skipped() (skips []Skip) {
	for _, source := range f.set.GatewayAPI {
		if why := f.whySkipped(source); why != "" {
			skips = append(skips, Skip{File: source.File, Line: source.Line("metadata.name"), Kind: source.Kind,
				Namespace: source.GetNamespace(), Name: source.GetName(), Message: source.String() + ", as " + why})
		}
	}
	return skips
}

// whySkipped is empty for an object that is checked, and for the routes of a Gateway that is itself skipped.
func (f *gatewayFiles) whySkipped(source *manifest.GatewayObject) string {
	if source.ForHTTP || f.isOurs(source) {
		return ""
	}
	if gateway, ok := source.Object.(*gatewayv1.Gateway); ok {
		if class := f.classOf(gateway); class != nil {
			return fmt.Sprintf("its class %s names the controller %s, not %s", class.Name, class.Spec.ControllerName, gateways.ControllerName)
		}
		return fmt.Sprintf("its class is not in the input; if that is this controller's, give --gateway-class=%s", gateway.Spec.GatewayClassName)
	}
	if route := source.Route(); route != nil {
		for _, name := range route.Gateways() {
			if f.objects.Gateway(name) == nil {
				return fmt.Sprintf("its Gateway %s is not in the input; add its manifest", name)
			}
		}
	}
	return ""
}
