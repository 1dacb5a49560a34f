package manifest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/gatewayview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/standin"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/suggest"
)

// This file reads the objects of the Gateway API.

const (
	classKind = "GatewayClass"
	grantKind = "ReferenceGrant"
)

// InfrastructurePath starts the path of an annotation in a Gateway's spec.
const InfrastructurePath = "spec.infrastructure.annotations."

// Object is one of Kubernetes.
type Object interface {
	metav1.Object
	runtime.Object
}

// GatewayObject is a class, a Gateway, a route or a grant, as a manifest has it.
type GatewayObject struct {
	Object
	Kind string
	Place
	// Mistakes are not among the Set's, as they count only if the object is for this controller.
	Mistakes []Mistake
	// Partial is set if some of it could not be read.
	Partial bool
	// ForHTTP marks a route of a kind that no NLB serves. It is held as a TCPRoute, for its parents.
	ForHTTP bool

	fields map[string]any
}

// gatewayKinds has an empty object of each kind that is read.
func gatewayKinds() map[string]Object {
	return map[string]Object{
		classKind: &gatewayv1.GatewayClass{}, standin.Kind: &gatewayv1.Gateway{}, grantKind: &gatewayv1.ReferenceGrant{},
		gatewayview.TCPRoute: &gatewayv1.TCPRoute{}, gatewayview.UDPRoute: &gatewayv1.UDPRoute{}, gatewayview.TLSRoute: &gatewayv1.TLSRoute{},
		"HTTPRoute": &gatewayv1.TCPRoute{}, "GRPCRoute": &gatewayv1.TCPRoute{},
	}
}

// gatewayKindOf is empty for any other object. It also takes one whose kind or apiVersion is wrong, which must not pass unchecked.
// Other API groups have a kind Gateway too, but without a gatewayClassName.
func gatewayKindOf(node *yaml.Node, stated metav1.TypeMeta) string {
	has := func(field string) bool { return member(member(node, "spec"), field).Kind != 0 }
	group, _, _ := strings.Cut(stated.APIVersion, "/")
	inGroup := group == gatewayv1.GroupName
	if !inGroup && stated.Kind != grantKind && !has("gatewayClassName") && !has("parentRefs") && !has("controllerName") {
		return ""
	}
	kind, _ := suggest.Nearest(strings.TrimSpace(stated.Kind), slices.Collect(maps.Keys(gatewayKinds())))
	if stated.Kind == "" && has("gatewayClassName") {
		return standin.Kind
	}
	return kind
}

func (r *reader) gatewayObject(node *yaml.Node, kind string, stated metav1.TypeMeta) error {
	e, expanded, err := r.expandOther(node)
	if err != nil {
		return err
	}
	object := &GatewayObject{Object: gatewayKinds()[kind], Kind: kind, ForHTTP: kind == "HTTPRoute" || kind == "GRPCRoute"}
	c := newConverter(e, kind)
	c.checkGatewayType(stated)
	object.Partial = !c.convert(expanded, object.Object, "metadata.annotations", "metadata.labels",
		"spec.infrastructure.annotations", "spec.infrastructure.labels")
	if kind == classKind {
		object.SetNamespace("")
	} else {
		object.SetNamespace(cmp.Or(object.GetNamespace(), r.namespace))
	}
	switch {
	case e.template != 0:
		object.Partial = true
		c.mistakes = []Mistake{{File: r.file, Line: e.template, Message: "a key is not plain text; " + renderFirst}}
	case !object.Partial:
		c.validateGatewayObject(object.Object)
	}
	object.Place, object.fields, object.Mistakes = e.Place, c.fields, c.mistakes
	r.GatewayAPI = append(r.GatewayAPI, object)
	return nil
}

// checkGatewayType goes by the versions that the CRDs of the standard channel serve.
func (c *converter) checkGatewayType(stated metav1.TypeMeta) {
	if stated.Kind != c.kind {
		c.mistake("kind", "the API server will refuse %q; write %s", stated.Kind, c.kind)
	}
	hasBeta := slices.Contains([]string{classKind, standin.Kind, grantKind}, c.kind)
	if stated.APIVersion != standin.APIVersion && (!hasBeta || stated.APIVersion != gatewayv1.GroupName+"/v1beta1") {
		c.mistake("apiVersion", "the Gateway API's standard channel has no %s at %q; write %s", c.kind, stated.APIVersion, standin.APIVersion)
	}
}

func (o *GatewayObject) String() string {
	return fmt.Sprintf("%s %s", o.Kind, strings.TrimPrefix(o.GetNamespace()+"/"+o.GetName(), "/"))
}

// Route is nil for an object that is none.
func (o *GatewayObject) Route() *gatewayview.Route { return gatewayview.RouteOf(o.Object) }

// AsWritten is for when no API server can be asked. An object that was exported keeps its identity and status.
func (o *GatewayObject) AsWritten() Object {
	written, _ := o.DeepCopyObject().(Object)
	written.SetUID(cmp.Or(written.GetUID(), standInUID))
	written.SetDeletionTimestamp(nil)
	return written
}
