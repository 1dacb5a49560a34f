package reliability

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// The sorts of backend that an app can ask for.
const (
	clusterMode = "cluster"
	localMode   = "local"
	podMode     = "pods"
)

// The annotations that come and go.
const (
	schedulerKey   = "scheduler"
	proxyKey       = "proxy-protocol"
	persistenceKey = "persistence-timeout"
	tagsKey        = "additional-resource-tags"
	preserveKey    = "preserve-lb-on-delete"
	addressTypeKey = "address-type"
)

// app is a Service with its pods: what the user has asked for.
type app struct {
	footing
	// mobility is nil for an app that never moves.
	*mobility
	name string
	slot int
	// defaultName is the name of an instance or a firewall that is made for the Service.
	defaultName string

	ports []int
	// protocols lists the ports that are not plain TCP.
	protocols map[int]string
	mode      string
	ranges    []string
	settings  map[string]string
	pods      []pod

	// served is set from the first rest, by which the balancer must exist.
	served   bool
	deleting bool
	recent
}

// recent is what happened to an app since the last rest. Writes that were on their way may still follow an older wish.
type recent struct {
	// closedPorts were dropped or changed their protocol, so they may close.
	closedPorts map[int]bool
	// changedProtocols and removed hold what the checks at the next rest count apart.
	changedProtocols map[int]bool
	removed          map[string]bool
	// wasReady has the addresses and the nodes of pods that were ready, and lostPod those of pods that began to go.
	wasReady, lostPod map[string]bool
	// hadNoPod is set if at some time no pod ran, and hadNoReadyPod if none ran on a ready node.
	hadNoPod, hadNoReadyPod bool
	// reshaped is set by an edit that may replace listeners or groups.
	reshaped bool
	tampered bool
	// steered is set by an edit of a move.
	steered bool
	// alwaysRestricted and neverRestricted say that there were source ranges all the time, or at no time.
	alwaysRestricted, neverRestricted bool
}

func (a *app) forgetThePast() {
	a.recent = recent{
		closedPorts: map[int]bool{}, changedProtocols: map[int]bool{}, removed: map[string]bool{},
		wasReady: map[string]bool{}, lostPod: map[string]bool{},
		alwaysRestricted: len(a.ranges) > 0, neverRestricted: len(a.ranges) == 0,
	}
	a.notePods()
}

func (a *app) reuses() bool { return a.sharedID != "" }

func (a *app) preserved() bool { return a.settings[preserveKey] != "" }

func (a *app) asksForPublic() bool { return a.settings[addressTypeKey] != "" }

// protocol allows for one that was chosen while the app had the other kind.
func (a *app) protocol(port int) string {
	nearest := rig.Pick(a.Kind, map[string]string{"tcpssl": "https"}, map[string]string{"https": "tcpssl", "http": "tcp"})
	return cmp.Or(nearest[a.protocols[port]], a.protocols[port], "tcp")
}

func (a *app) endsTLS(port int) bool { return a.protocol(port) == a.Pick("https", "tcpssl") }

// allPorts are the ports that the app may ever have. No other app has them.
func (a *app) allPorts() []int {
	base := 100 * (a.slot + 1)
	return []int{base, base + 1, base + 2}
}

func servicePorts(numbers []int) rig.Edit {
	var ports []v1.ServicePort
	for _, number := range numbers {
		ports = append(ports, rig.TCP(int32(number))) // Ports fit.
	}
	return rig.Ports(ports...)
}

// wish makes a Service what the app asks for.
func (a *app) wish(service *v1.Service) {
	servicePorts(a.ports)(service)
	service.Spec.LoadBalancerSourceRanges = a.ranges
	service.Spec.ExternalTrafficPolicy = v1.ServiceExternalTrafficPolicyCluster
	rig.Unannotate(schedulerKey, proxyKey, persistenceKey, tagsKey, preserveKey, addressTypeKey)(service)
	rig.Unannotate(rig.BackendType, "protocol-port", "cert-id")(service)
	for key, value := range a.settings {
		rig.Annotate(key, value)(service)
	}
	if a.reuses() {
		rig.Annotate("id", a.sharedID, "force-override-listeners", "true")(service)
	}
	switch a.mode {
	case podMode:
		rig.ENI(service)
	case localMode:
		rig.Local(service)
	}
	var stated []string
	for _, port := range a.ports {
		protocol := a.protocol(port)
		if protocol != "tcp" {
			stated = append(stated, fmt.Sprint(protocol, ":", port))
			rig.Annotate("protocol-port", strings.Join(stated, ","))(service)
		}
		if a.endsTLS(port) {
			rig.Annotate("cert-id", a.certificate)(service)
		}
	}
	if a.mobility != nil {
		a.wishMove(service)
	}
}

func (a *app) service() *v1.Service { return rig.Service(a.Kind, a.name, a.wish) }

func (a *app) String() string {
	text := fmt.Sprintf("%s %s shared=%t %s %v %v %v %v %v", a.Kind, a.name, a.reuses(), a.mode, a.ports,
		a.protocols, a.ranges, a.settings, a.pods)
	if a.mobility != nil {
		text += fmt.Sprintf(" move-to=%s publish=%s retire=%s", a.moveTo, a.publish, a.retire)
	}
	return text
}

// names reports whether a name or a description is that of something made for the app.
func (a *app) names(text string) bool {
	return slices.Contains(strings.FieldsFunc(text, func(r rune) bool { return r == '/' || r == '.' }), a.name)
}

// listenersIn finds the app's listeners by their descriptions, as a replace takes the label away.
func (a *app) listenersIn(s sim.Snapshot) (rig.Balancer, []sim.Listener) {
	for _, b := range rig.Balancers(s) {
		own := slices.DeleteFunc(slices.Clone(b.Listeners), func(l sim.Listener) bool { return !a.names(l.Description) })
		if len(own) > 0 && b.Kind == a.Kind {
			return b, own
		}
	}
	return rig.Balancer{}, nil
}

// ownInstanceIn finds the instance that was made for the app, with or without listeners.
func (a *app) ownInstanceIn(s sim.Snapshot) rig.Balancer {
	return rig.Find(rig.Balancers(s), func(b rig.Balancer) bool { return b.Name == a.defaultName && b.Kind == a.Kind })
}
