package main

import (
	"fmt"
	"net/netip"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/alicloud-ccm/alicloud-ccm/test/cluster"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
	"github.com/alicloud-ccm/alicloud-ccm/test/world"
)

const (
	namespace = metav1.NamespaceDefault
	// sliceSize is the most endpoints that Kubernetes puts into one slice.
	sliceSize = 100
	// portOffset leads from a Service's port to that of its pods.
	portOffset = 8000
	// addressesPerInterface is about what a large instance type allows.
	addressesPerInterface = 20
)

// each makes API requests side by side, as many kubelets or a deployment tool would.
func (t *trial) each(count int, request func(i int) error) {
	var requests errgroup.Group
	requests.SetLimit(8)
	for i := range count {
		requests.Go(func() error { return request(i) })
	}
	t.Must(requests.Wait())
}

// machine is an ECS instance and the node that it will be.
type machine struct {
	sim.Instance
	podCIDR string
}

// boot adds instances to the cloud. Their ranges are /25, so that 5,000 fit into the cluster's.
func (t *trial) boot(count int) []machine {
	for range count {
		n := len(t.machines)
		t.machines = append(t.machines, machine{
			Instance: t.Cloud.AddInstance(sim.Instance{Name: fmt.Sprintf("node-%d", n), Zone: []string{sim.ZoneH, sim.ZoneI}[n%2]}),
			podCIDR:  fmt.Sprintf("172.%d.%d.%d/25", 16+n/512, n/2%256, n%2*128),
		})
	}
	return t.machines[len(t.machines)-count:]
}

func (t *trial) register(machines []machine) {
	t.each(len(machines), func(i int) error {
		m := machines[i]
		_, err := t.Kubelet.AddNode(t.Context(), cluster.Node{
			Name: m.Name, ProviderID: sim.Region + "." + m.ID, IPs: []netip.Addr{netip.MustParseAddr(m.PrivateIP)},
			Edit: func(node *corev1.Node) { node.Spec.PodCIDR = m.podCIDR },
		})
		return err
	})
}

type pod struct {
	name, ip string
	uid      types.UID
	host     machine
}

// app is a Service and its pods.
type app struct {
	*corev1.Service
	// pods are ready. The terminating ones still serve.
	pods, terminating []pod
}

func (a *app) isNLB() bool { return a.Spec.LoadBalancerClass != nil }

// shape describes apps.
type shape struct {
	ports []int
	pods  int
	// bare leaves out the Pod objects, and keeps their endpoints.
	bare bool
	// modes take turns, for each pair of a CLB and an NLB.
	modes []world.ServiceOption
}

func usual(modes ...world.ServiceOption) shape {
	return shape{ports: []int{80, 443}, pods: 3, modes: modes}
}

func clusterIP(s *corev1.Service) {
	s.Spec.Type, s.Spec.LoadBalancerClass, s.Annotations = corev1.ServiceTypeClusterIP, nil, nil
}

func headless(s *corev1.Service) {
	clusterIP(s)
	s.Spec.ClusterIP = corev1.ClusterIPNone
}

// apps starts the pods of apps, of which every other one is to have an NLB.
func (t *trial) apps(prefix string, count int, s shape) []*app {
	var ports []corev1.ServicePort
	for _, number := range s.ports {
		port := world.TCP(number)
		port.TargetPort = intstr.FromInt(number + portOffset)
		ports = append(ports, port)
	}
	apps := make([]*app, count)
	for i := range apps {
		options := []world.ServiceOption{world.Ports(ports...)}
		if len(s.modes) > 0 {
			options = append(options, s.modes[i/2%len(s.modes)])
		}
		build := []func(string, ...world.ServiceOption) *corev1.Service{world.CLB, world.NLB}[i%2]
		apps[i] = &app{Service: build(fmt.Sprintf("%s-%d", prefix, i), options...)}
		for range s.pods {
			apps[i].pods = append(apps[i].pods, t.placePod(apps[i]))
		}
		t.connect(apps[i].pods, s.bare)
	}
	if !s.bare {
		t.each(count*s.pods, func(i int) error { return t.runPod(apps[i/s.pods], &apps[i/s.pods].pods[i%s.pods]) })
	}
	return apps
}

// placePod gives a pod the next node and address.
func (t *trial) placePod(a *app) pod {
	n := t.pods
	t.pods++
	return pod{name: fmt.Sprintf("%s-%d", a.Name, n), ip: fmt.Sprintf("10.%d.%d.%d", 8+n/62500, n/250%250, 1+n%250), host: t.machines[n%len(t.machines)]}
}

// connect puts each pod's address on the interface of its node. Bare pods can be more than the nodes
// could hold, so they fill interfaces of their own.
func (t *trial) connect(pods []pod, bare bool) {
	if !bare {
		for _, p := range pods {
			t.Cloud.AddPodAddress(p.host.ID, p.ip)
		}
		return
	}
	for some := range slices.Chunk(pods, addressesPerInterface) {
		eni := sim.ENI{InstanceID: some[0].host.ID}
		for _, p := range some {
			eni.IPs = append(eni.IPs, p.ip)
		}
		t.Cloud.AddENI(eni)
	}
}

func (t *trial) runPod(a *app, p *pod) error {
	pods := t.Client.CoreV1().Pods(namespace)
	object, err := pods.Create(t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: p.name, Labels: a.Spec.Selector, OwnerReferences: []metav1.OwnerReference{
			{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: a.Name, UID: types.UID(a.Name), Controller: new(true)},
		}},
		Spec: corev1.PodSpec{NodeName: p.host.Name, Containers: []corev1.Container{{Name: "app", Image: "example.com/app:1"}}},
	}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	p.uid = object.UID
	object.Status.Phase, object.Status.HostIP, object.Status.PodIP = corev1.PodRunning, p.host.PrivateIP, p.ip
	for _, condition := range []corev1.PodConditionType{corev1.PodScheduled, corev1.PodInitialized, corev1.ContainersReady, corev1.PodReady} {
		object.Status.Conditions = append(object.Status.Conditions, corev1.PodCondition{Type: condition, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()})
	}
	_, err = pods.UpdateStatus(t.Context(), object, metav1.UpdateOptions{})
	return err
}

func (a *app) slices() []*discoveryv1.EndpointSlice {
	var all []*discoveryv1.EndpointSlice
	for pods := range slices.Chunk(slices.Concat(a.pods, a.terminating), sliceSize) {
		slice := &discoveryv1.EndpointSlice{
			ObjectMeta:  metav1.ObjectMeta{Name: fmt.Sprintf("%s-%d", a.Name, len(all)), Labels: map[string]string{discoveryv1.LabelServiceName: a.Name}},
			AddressType: discoveryv1.AddressTypeIPv4,
		}
		for _, port := range a.Spec.Ports {
			slice.Ports = append(slice.Ports, discoveryv1.EndpointPort{Name: &port.Name, Protocol: &port.Protocol, Port: &port.TargetPort.IntVal})
		}
		for _, p := range pods {
			terminating := slices.ContainsFunc(a.terminating, func(other pod) bool { return other.name == p.name })
			var hostname *string
			if a.Spec.ClusterIP == corev1.ClusterIPNone {
				hostname = &p.name
			}
			slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{
				Addresses: []string{p.ip}, NodeName: &p.host.Name, Hostname: hostname,
				Conditions: discoveryv1.EndpointConditions{Ready: new(!terminating), Serving: new(true), Terminating: &terminating},
				TargetRef:  &corev1.ObjectReference{Kind: "Pod", Namespace: namespace, Name: p.name, UID: p.uid},
			})
		}
		all = append(all, slice)
	}
	return all
}

// expose creates each Service, and its slices right after it.
func (t *trial) expose(apps ...*app) {
	t.each(len(apps), func(i int) (err error) {
		a := apps[i]
		if a.Service, err = t.Client.CoreV1().Services(namespace).Create(t.Context(), a.Service, metav1.CreateOptions{}); err != nil {
			return err
		}
		for _, slice := range a.slices() {
			if _, err := t.Client.DiscoveryV1().EndpointSlices(namespace).Create(t.Context(), slice, metav1.CreateOptions{}); err != nil {
				return err
			}
		}
		return nil
	})
}

// setPods changes the pods of an app that has one slice.
func (t *trial) setPods(a *app, pods []pod) {
	a.pods = pods
	t.Must(t.writeSlice(a))
}

func (t *trial) writeSlice(a *app) error {
	_, err := t.Client.DiscoveryV1().EndpointSlices(namespace).Update(t.Context(), a.slices()[0], metav1.UpdateOptions{})
	return err
}

// sparePod runs a further pod, which is not yet in the app's slice.
func (t *trial) sparePod(a *app) pod {
	p := t.placePod(a)
	t.connect([]pod{p}, false)
	t.Must(t.runPod(a, &p))
	return p
}
