package ctl

import (
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/status"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

const podAddress = "10.1.0.1"

func (o output) lacks(texts ...string) output {
	o.t.Helper()
	for _, text := range texts {
		if strings.Contains(o.stdout+o.stderr, text) {
			o.t.Errorf("the output has %q:\n%s%s", text, o.stdout, o.stderr)
		}
	}
	return o
}

// ofDeployment makes a pod one of the Deployment web, with a container that declares the port http.
func ofDeployment(pod *v1.Pod) {
	pod.Labels["pod-template-hash"] = "5d9c"
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "web-5d9c", Controller: new(true)}}
	pod.Spec.ReadinessGates = nil
	pod.Spec.Containers = []v1.Container{{Name: "app", Ports: []v1.ContainerPort{{Name: "http", ContainerPort: rig.PodPort}}}}
}

// web makes the Service web with one ready pod on node-1.
func (s *session) web(kind alibaba.Kind, edits ...rig.Edit) *v1.Service {
	endpoint := s.Pod("node-1", podAddress)
	s.CreatePod(endpoint.TargetRef.Name, "node-1", podAddress, ofDeployment, rig.SetCondition(v1.PodReady, v1.ConditionTrue))
	service := rig.Service(kind, "web", edits...)
	s.SetEndpoints(service, endpoint)
	return s.Create(service)
}

func (s *session) failChecks() {
	s.Cloud.SetHealth(s.InstanceID("node-1"), false)
	s.Cloud.SetHealth(podAddress, false)
}

func target(port intstr.IntOrString) rig.Edit {
	return func(s *v1.Service) { s.Spec.Ports[0].TargetPort = port }
}

func TestStatusNamesTheCause(t *testing.T) {
	t.Parallel()
	selects := func(key, value string) rig.Edit {
		return func(s *v1.Service) { s.Spec.Selector = map[string]string{key: value} }
	}
	probe := rig.Annotate("health-check-flag", "on", "health-check-connect-port", "15021")
	for name, c := range map[string]struct {
		arrange func(*session, alibaba.Kind)
		says    []string
	}{
		"a misspelt selector": {func(s *session, kind alibaba.Kind) {
			s.SetEndpoints(s.web(kind, selects("app", "wbe"), rig.TCPPorts(80, 443)))
		}, []string{"port 443/TCP, 80/TCP: no endpoints, as the selector app=wbe matches no running pod; nearest to it: Deployment web has app=web [NoEndpoints]"}},
		"a selector that is far off": {func(s *session, kind alibaba.Kind) {
			s.SetEndpoints(s.web(kind, selects("component", "shop")))
		}, []string{"no pod's labels come near it"}},
		"no ready pod": {func(s *session, kind alibaba.Kind) {
			service := s.web(kind)
			s.UpdatePod("pod-10-1-0-1", rig.SetCondition(v1.PodReady, v1.ConditionFalse), func(pod *v1.Pod) {
				waiting := &v1.ContainerStateWaiting{Reason: "CrashLoopBackOff", Message: "hunter2"}
				pod.Status.ContainerStatuses = []v1.ContainerStatus{{State: v1.ContainerState{Waiting: waiting}}}
			})
			s.SetEndpoints(service, rig.Unready(s.Pod("node-1", "10.1.0.2")))
		}, []string{"the selected pods are not ready: pod-10-1-0-1 (CrashLoopBackOff) [NoReadyEndpoints]"}},
		"a target port's name": {func(s *session, kind alibaba.Kind) {
			slice := rig.Slice(s.web(kind, target(intstr.FromString("web"))), "ipv4", s.Pod("node-1", "10.1.0.2"))
			s.SetEndpoints(rig.Service(kind, "web"))
			slice.Ports = nil
			s.SetSlice(slice)
		}, []string{`no selected pod declares the target port "web"; they declare 8080/TCP (http) [TargetPortUndeclared]`}},
		"a target port's number": {func(s *session, kind alibaba.Kind) {
			s.web(kind, target(intstr.FromInt32(9090)))
			s.failChecks()
		}, []string{"port 80 leads to 9090/TCP, which no selected pod declares; they declare 8080/TCP (http) [HealthChecksFailing]"}},
		"a probe of the node": {func(s *session, kind alibaba.Kind) {
			s.web(kind, rig.Local, probe)
			s.failChecks()
		}, []string{"TCP on port 15021 of each backend", "port 15021 is probed on the node and not in the pod; remove health-check-connect-port"}},
		"a probe of the pod": {func(s *session, kind alibaba.Kind) {
			s.web(kind, rig.ENI, probe)
			s.failChecks()
		}, []string{"no selected pod declares the probed port 15021"}},
		"the right port fails": {func(s *session, kind alibaba.Kind) {
			s.web(kind)
			s.failChecks()
		}, []string{"(TCP on each backend's own port); check that the pods answer such a probe"}},
		"all weights 0": {func(s *session, kind alibaba.Kind) {
			admin := s.AdminFor(kind)
			id := admin.MakeBalancer()
			group := admin.MakeGroup(id, "shared")
			admin.MakeListener(id, 80, group, "theirs")
			s.web(kind, rig.Annotate("id", id, "vgroup-port", group+":80", "weight", "0"))
		}, []string{"the annotation weight is 0", "[AllWeightsZero]"}},
		"no listener uses the group": {func(s *session, kind alibaba.Kind) {
			s.web(kind, rig.Annotate("id", s.AdminFor(kind).MakeBalancer()))
		}, []string{"no running listener forwards to its server group", "set force-override-listeners to true [NoListener]"}},
	} {
		for _, kind := range rig.Kinds() {
			t.Run(name+"/"+string(kind), func(t *testing.T) {
				t.Parallel()
				withNodes(t, 1, func(t *testing.T, s *session) {
					c.arrange(s, kind)
					s.Settle()
					s.run(exitFindings, "status").says(c.says...).lacks("hunter2")
					s.run(exitFindings, "status", "-o", "json").says(`"serving": "False", "healthy": false`)
				})
			})
		}
	}
}

func TestStatusOfABalancerThatRefusesTheBackends(t *testing.T) {
	t.Parallel()
	withNodes(t, 1, func(t *testing.T, s *session) {
		vpc := s.Cloud.AddVPC(sim.VPC{})
		elsewhere := s.Cloud.AddVSwitch(sim.VSwitch{VPCID: vpc.ID, CIDR: "192.168.0.0/24"})
		id := s.AdminFor(alibaba.CLB).MakeBalancer("AddressType", "intranet", "VpcId", vpc.ID, "VSwitchId", elsewhere.ID)
		s.web(alibaba.CLB, rig.Reuse(id))
		s.Eventually("the retry to start the listener", func() bool { return rig.ListenerOn(s.Cloud.Snapshot(), 80).Status == "running" })
		s.Settle()
		s.run(exitFindings, "status").says("has none of the Service's backends", "is in another VPC than the instance")
	})
}

func TestStatusDoesNotCryWolf(t *testing.T) {
	t.Parallel()
	withNodes(t, 1, func(t *testing.T, s *session) {
		service := s.web(alibaba.CLB, target(intstr.FromInt32(9090)))
		s.run(exitClean, "status").lacks("declare")

		// kube-proxy answers the node check whatever the target port.
		s.Update(service, rig.Local)
		s.run(exitClean, "status").says("HTTP /healthz on port", "warning: port 80/TCP: port 80 leads to 9090/TCP", "no health check tries that port")
		s.Update(service, target(intstr.FromInt32(rig.PodPort)))
		s.run(exitClean, "status").lacks("declare")
	})
}

func TestStatusInventory(t *testing.T) {
	t.Parallel()
	withNodes(t, 1, func(t *testing.T, s *session) {
		tagged := rig.Annotate("additional-resource-tags", "team=shop,cost=42")
		web := s.web(alibaba.CLB, tagged, rig.Annotate("charge-type", "paybybandwidth", "bandwidth", "20"))
		api := s.Create(rig.Service(alibaba.NLB, "api", rig.Annotate("address-type", "intranet"), func(s *v1.Service) { s.Namespace = "back" }))
		s.SetEndpoints(api, s.Pod("node-1", "10.1.0.2"))

		all := decode[struct{ Services []status.Service }](s.run(exitClean, "status", "-A", "-o", "json")).Services
		network, classic := all[0], all[1]
		s.Equal("the CLB's billing", classic.Billing.ChargeType, "paybybandwidth")
		s.Equal("the CLB's tag", classic.Tags["team"], "shop")
		s.Equal("the NLB's addresses", []int{len(network.PublicAddresses), len(network.PrivateAddresses)}, []int{0, 2})
		private := strings.Join(network.PrivateAddresses, ",")
		s.run(exitClean, "status", "-A").says("1 healthy private TCP on each backend's own port", "back/api - "+private)
		s.run(exitClean, "status", "-A", "-o", "wide").says(
			"back/api NLB "+s.NLB(api).ID+" false private "+private+" 80/TCP True PostPay",
			"default/web CLB "+s.CLB(web).ID+" false public "+s.CLB(web).Address+" 80/TCP True", "PayOnDemand,PayByCLCU,paybybandwidth,20Mbit/s cost=42,team=shop")
		s.run(exitFailure, "status", "-o", "yaml").says("text, json or wide")
		s.run(exitFailure, "plan", "-o", "wide").says("must be text or json")
	})
}
