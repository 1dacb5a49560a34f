package manifest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strconv"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

// standInUID is the UID of a Service that does not exist yet, or such a Gateway. The default names follow from it.
const (
	standInUID         = "00000000-0000-0000-0000-000000000000"
	standInName        = "a0000000000000000000000000000000"
	standInGatewayName = "g0000000000000000000000000000000"
)

// Stored is a Service as an API server would store it. What the server chooses freely has stand-in values.
type Stored struct {
	*v1.Service
	// Remarks are problems of a Gateway that the controller would report on its routes.
	Remarks problem.List
	// GetsClusterIP says that the API server has yet to choose the cluster IPs.
	GetsClusterIP bool

	standInPorts []string
}

// Behind makes Mask hide the stand-in values of a Gateway's backend too.
func (s *Stored) Behind(backend Stored) {
	s.standInPorts = append(s.standInPorts, backend.standInPorts...)
}

var words = regexp.MustCompile(`[0-9a-zA-Z]+`)

// Mask replaces the stand-in values in a text by placeholders.
func (s Stored) Mask(text string) string {
	return words.ReplaceAllStringFunc(text, func(word string) string {
		if word == standInName || word == standInGatewayName {
			return "<name-from-uid>"
		}
		if slices.Contains(s.standInPorts, word) {
			return "<node-port>"
		}
		return word
	})
}

// standInPort returns a new node port that Mask will hide. It has as many digits as a real one, and appears nowhere in the Service.
func (s *Stored) standInPort() int32 {
	encoded, _ := json.Marshal(s.Service) // A Service always encodes.
	port := 61001
	for bytes.Contains(encoded, []byte(strconv.Itoa(port))) {
		port++
	}
	s.standInPorts = append(s.standInPorts, strconv.Itoa(port))
	return int32(port)
}

// AsWritten is for when no API server can be asked. It fills in only the defaults that the controller relies on.
// A Service that was exported keeps its identity and status.
func (s *Service) AsWritten() Stored {
	stored := Stored{Service: s.DeepCopy()}
	stored.UID = cmp.Or(stored.UID, standInUID)
	stored.DeletionTimestamp = nil
	spec := &stored.Spec
	if spec.Type != v1.ServiceTypeLoadBalancer {
		spec.LoadBalancerClass = nil
		return stored
	}
	spec.ExternalTrafficPolicy = cmp.Or(spec.ExternalTrafficPolicy, v1.ServiceExternalTrafficPolicyCluster)
	if spec.ExternalTrafficPolicy == v1.ServiceExternalTrafficPolicyLocal && spec.HealthCheckNodePort == 0 {
		spec.HealthCheckNodePort = stored.standInPort()
	}
	if len(spec.IPFamilies) == 0 && ptr.Deref(spec.IPFamilyPolicy, "") == v1.IPFamilyPolicyRequireDualStack {
		spec.IPFamilies = []v1.IPFamily{v1.IPv4Protocol, v1.IPv6Protocol}
	}
	nodePorts := map[int32]int32{} // A TCP and a UDP port of one number share their node port.
	for i := range spec.Ports {
		port := &spec.Ports[i]
		port.Protocol = cmp.Or(port.Protocol, v1.ProtocolTCP)
		if port.TargetPort.IntVal == 0 && port.TargetPort.StrVal == "" {
			port.TargetPort = intstr.FromInt32(port.Port)
		}
		if port.NodePort == 0 && ptr.Deref(spec.AllocateLoadBalancerNodePorts, true) {
			port.NodePort = cmp.Or(nodePorts[port.Port], stored.standInPort())
			nodePorts[port.Port] = port.NodePort
		}
	}
	return stored
}

// AsBackend is AsWritten with the defaults that a route relies on, for a Service of any type.
func (s *Service) AsBackend() Stored {
	stored := s.AsWritten()
	stored.GetsClusterIP = lacksClusterIP(s.Service)
	for i, port := range stored.Spec.Ports {
		stored.Spec.Ports[i] = services.WithDefaults(port)
		if stored.Spec.Type == v1.ServiceTypeNodePort && port.NodePort == 0 {
			stored.Spec.Ports[i].NodePort = stored.standInPort()
		}
	}
	return stored
}

// withStandIns replaces what a dry run has chosen, as the real request will get other values. live is nil for a new Service.
func withStandIns(result, written, live *v1.Service) Stored {
	stored := Stored{Service: result}
	if live == nil {
		stored.UID = standInUID
		live = &v1.Service{}
	}
	stored.GetsClusterIP = lacksClusterIP(written) && live.Spec.ClusterIP == ""
	settled := map[int32]int32{0: 0}
	for _, port := range slices.Concat(nodePortsOf(written), nodePortsOf(live)) {
		settled[*port] = *port
	}
	for _, port := range nodePortsOf(result) {
		if _, ok := settled[*port]; !ok {
			settled[*port] = stored.standInPort()
		}
		*port = settled[*port]
	}
	return stored
}

func lacksClusterIP(service *v1.Service) bool {
	return service.Spec.ClusterIP == "" && len(service.Spec.ClusterIPs) == 0 && service.Spec.Type != v1.ServiceTypeExternalName
}

func nodePortsOf(service *v1.Service) []*int32 {
	ports := []*int32{&service.Spec.HealthCheckNodePort}
	for i := range service.Spec.Ports {
		ports = append(ports, &service.Spec.Ports[i].NodePort)
	}
	return ports
}
