package safety

import (
	"fmt"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

func tcpPorts(numbers ...int32) rig.Edit {
	var ports []v1.ServicePort
	for _, number := range numbers {
		ports = append(ports, rig.TCP(number))
	}
	return rig.Ports(ports...)
}

// reuse puts a Service and its listeners on an existing instance.
func reuse(id string) rig.Edit { return rig.Annotate("id", id, "force-override-listeners", "true") }

func nodePort(number int32) rig.Edit {
	return func(s *v1.Service) { s.Spec.Ports[0].NodePort = number }
}

func clusterIP(s *v1.Service) { s.Spec.Type = v1.ServiceTypeClusterIP }

// endsTLS makes a port an HTTPS or TCPSSL one.
func (b bench) endsTLS(port int) rig.Edit {
	return rig.Annotate("protocol-port", fmt.Sprintf("%s:%d", pick(b, "https", "tcpssl"), port))
}

// certificate uploads one by hand, and names it.
func (b bench) certificate() rig.Edit {
	uploaded := b.Cloud.AddCertificate(sim.Certificate{Product: pick(b, sim.ProductSLB, sim.ProductCAS)})
	return rig.Annotate("cert-id", uploaded.ID)
}
