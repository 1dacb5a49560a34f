package services

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/standin"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// Kind is what messages call the owner of a Service's balancer.
const Kind = "Service"

// A shortened name has the start of the Service's name and of its namespace, and a digest of all
// three in place of the cluster id. With the longest name of a port, that makes 80 characters.
const (
	shortService   = 24
	shortNamespace = 16
	digestPrefix   = "h-"
	digestLength   = 16
)

// A Gateway's names have the same fields, so that whoever knows a Service's leaves them alone. But its own name is
// behind gatewayMark, with underscores for dots, which no Service's has. Its default name starts with gatewayInitial.
const (
	gatewayMark    = "gateway_"
	serviceInitial = "a"
	gatewayInitial = "g"
)

// unsetClusterID is the cluster id of a cloud config that has none.
const unsetClusterID = "clusterid"

// naming is the official controller's scheme. It implements model.Naming.
type naming struct {
	// Names are made of fields joined by separator, and hold the protocol if withProtocol.
	separator    string
	withProtocol bool
	// ofGateway is set in the scheme of a Gateway.
	ofGateway bool
}

func namingOf(kind alibaba.Kind) naming {
	if kind == alibaba.NLB {
		return naming{separator: ".", withProtocol: true}
	}
	return naming{separator: "/"}
}

// Owner is a Service as the resources of one kind of balancer name it.
func Owner(kind alibaba.Kind, namespace, name, clusterID, defaultName string) model.Owner {
	return model.Owner{Kind: Kind, Namespace: namespace, Name: name, ClusterID: clusterID, DefaultName: defaultName, Naming: namingOf(kind)}
}

// GatewayOwner is Owner for a Gateway.
func GatewayOwner(namespace, name, clusterID, defaultName string) model.Owner {
	scheme := namingOf(alibaba.NLB)
	scheme.ofGateway = true
	return model.Owner{Kind: standin.Kind, Namespace: namespace, Name: name, ClusterID: clusterID, DefaultName: defaultName, Naming: scheme}
}

// DefaultName is made from the UID of a Service, or of the Gateway that it stands in for.
func DefaultName(service *v1.Service) string {
	name := cloudprovider.DefaultLoadBalancerName(service)
	if standin.Is(service) {
		return gatewayInitial + strings.TrimPrefix(name, serviceInitial)
	}
	return name
}

func (p Policy) ownerOf(kind alibaba.Kind, service *v1.Service) model.Owner {
	if standin.Is(service) {
		return GatewayOwner(service.Namespace, standin.GatewayOf(service).Name, p.ClusterID, DefaultName(service))
	}
	return Owner(kind, service.Namespace, service.Name, p.ClusterID, DefaultName(service))
}

// Name is what a Service calls a group, a listener or a member on a kind of balancer.
func Name(kind alibaba.Kind, owner model.Owner, port string, protocol setting.Protocol) string {
	return namingOf(kind).name(owner, port, protocol)
}

// name is that of a group, or the description of a listener or member.
func (n naming) name(owner model.Owner, port string, protocol setting.Protocol) string {
	start := "k8s" + n.separator + port + n.separator
	if n.withProtocol {
		start += string(protocol) + n.separator
	}
	return start + n.ending(owner)
}

func (n naming) ending(owner model.Owner) string {
	return nameField(owner) + n.separator + owner.Namespace + n.separator + owner.ClusterID
}

func nameField(owner model.Owner) string {
	if owner.Kind == standin.Kind {
		return gatewayMark + strings.ReplaceAll(owner.Name, ".", "_")
	}
	return owner.Name
}

func (n naming) Parse(text string) (model.Owner, bool) {
	count := 5
	if n.withProtocol {
		count++
	}
	fields := strings.SplitN(text, n.separator, count)
	if len(fields) != count || fields[0] != "k8s" {
		return model.Owner{}, false
	}
	name, namespace, clusterID := fields[count-3], fields[count-2], fields[count-1]
	if gateway, marked := strings.CutPrefix(name, gatewayMark); marked && n.withProtocol {
		return GatewayOwner(namespace, strings.ReplaceAll(gateway, "_", "."), clusterID, ""), true
	}
	n.ofGateway = false
	return model.Owner{Kind: Kind, Name: name, Namespace: namespace, ClusterID: clusterID, Naming: n}, true
}

func (n naming) Owns(owner model.Owner, text string) bool {
	named, ok := n.Parse(text)
	owner.DefaultName = ""
	return ok && (named == owner || IsShortened(named) && named == shortened(owner))
}

func (n naming) Shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	owner, ok := n.Parse(text)
	if !ok {
		return text
	}
	return strings.TrimSuffix(text, n.ending(owner)) + n.ending(shortened(owner))
}

// IsShortened reports whether an owner was read from a shortened name, and so names no Service.
func IsShortened(named model.Owner) bool {
	return len(named.ClusterID) == len(digestPrefix)+digestLength && strings.HasPrefix(named.ClusterID, digestPrefix)
}

func shortened(owner model.Owner) model.Owner {
	sum := sha256.Sum256([]byte(owner.Namespace + "/" + nameField(owner) + "/" + owner.ClusterID))
	markLength := len(nameField(owner)) - len(owner.Name)
	owner.Name = owner.Name[:min(len(owner.Name), shortService-markLength)]
	owner.Namespace = owner.Namespace[:min(len(owner.Namespace), shortNamespace)]
	owner.ClusterID = digestPrefix + hex.EncodeToString(sum[:])[:digestLength]
	return owner
}

func (n naming) IsDefaultName(name string) bool {
	initial := serviceInitial
	if n.ofGateway {
		initial = gatewayInitial
	}
	digits, fits := strings.CutPrefix(name, initial)
	return len(name) == 32 && fits && strings.Trim(digits, "0123456789abcdef") == ""
}

func (naming) Tags(owner model.Owner) map[string]string {
	return map[string]string{model.OwnerTag: owner.DefaultName, model.ClusterTag: owner.ClusterID}
}

// FirewallMarks differ from the other names: the namespace comes first, and the default cluster id is left out.
func (n naming) FirewallMarks(owner model.Owner) (description string, tags map[string]string) {
	tags = n.Tags(owner)
	// Only a Gateway's name can be so long, and then the description would be refused.
	if len(owner.Name) > validation.DNS1123LabelMaxLength {
		owner = shortened(owner)
	}
	if owner.ClusterID == unsetClusterID {
		owner.ClusterID = ""
	}
	return strings.Join([]string{"k8s", owner.Namespace, nameField(owner), owner.ClusterID}, "."), tags
}
