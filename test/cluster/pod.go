package cluster

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"
)

// BehaviourAnnotation holds a pod's Behaviour. Put it in a template for pods that are born that way.
const BehaviourAnnotation = "test.alicloud-ccm.io/behaviour"

// Behaviour is how a pod misbehaves.
type Behaviour string

// The behaviours. Kubernetes takes Failing and Deaf pods for ready: only a balancer's health check can tell.
const (
	Normal    Behaviour = ""
	Unready   Behaviour = "unready"   // serves, but fails its readiness probe
	Failing   Behaviour = "failing"   // answers every HTTP request with 503
	Deaf      Behaviour = "deaf"      // refuses connections, and so fails every kind of health check
	Evicted   Behaviour = "evicted"   // stopped by its node, as for lack of memory: it is not deleted, and ends as Failed
	Unmanaged Behaviour = "unmanaged" // left alone by the Kubelet, for a test that writes the status itself
)

const (
	// restartPause is how long the containers are down in a restart.
	restartPause = 300 * time.Millisecond
	// resizePause is how long new resources take to reach running containers.
	resizePause = 2 * time.Second
)

// sandbox is a pod on its node. One worker at a time uses it.
type sandbox struct {
	uid       types.UID
	ips       []netip.Addr
	release   func()
	behaviour atomic.Value
	// app is nil while the containers are down.
	app      *app
	images   []string
	restarts int32
	// startAt is when the containers started, or will.
	startAt time.Time
	// warmAt is when their readiness probes first run, by the Kubelet's Clock. It is zero if there is nothing to wait for.
	warmAt time.Time
	// resources are what the containers have, by name. New ones arrive at resizeAt.
	resources map[string]corev1.ResourceRequirements
	resizeAt  time.Time
}

func (s *sandbox) kill() {
	if s.app != nil {
		s.app.kill()
		s.app = nil
	}
}

// end kills the containers and gives up the addresses.
func (s *sandbox) end() {
	s.kill()
	if s.release != nil {
		s.release()
		s.release = nil
	}
}

// SetBehaviour changes how a running pod behaves, and returns once it does.
func (k *Kubelet) SetBehaviour(ctx context.Context, namespace, name string, behaviour Behaviour) error {
	patch := fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}}}`, BehaviourAnnotation, behaviour)
	pod, err := k.client.CoreV1().Pods(namespace).Patch(ctx, name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	if err != nil {
		return err
	}
	return wait.PollUntilContextCancel(ctx, 10*time.Millisecond, true, func(context.Context) (bool, error) {
		k.mu.Lock()
		defer k.mu.Unlock()
		s := k.running[keyOf(pod)]
		return s != nil && s.behaviour.Load() == behaviour, nil
	})
}

func (k *Kubelet) syncPod(ctx context.Context, key string) error {
	object, exists, err := k.pods.GetByKey(key)
	if err != nil {
		return err
	}
	pod, _ := object.(*corev1.Pod)
	s := k.sandboxOf(key, pod)
	if !exists {
		return nil
	}
	if Behaviour(pod.Annotations[BehaviourAnnotation]) == Unmanaged {
		if s != nil {
			s.behaviour.Store(Unmanaged)
		}
		return nil
	}
	if pod.Spec.NodeName == "" {
		return k.schedule(ctx, pod)
	}
	k.mu.Lock()
	host := *k.machine(pod.Spec.NodeName)
	k.mu.Unlock()
	switch {
	case host.gone, s == nil && pod.DeletionTimestamp != nil:
		return k.removePod(ctx, pod)
	case s == nil && host.off:
		return nil
	case s == nil:
		if s, err = k.createSandbox(pod); err != nil {
			return err
		}
	}
	if host.off {
		s.kill()
	} else if err := k.runContainers(ctx, pod, s); err != nil {
		return err
	}
	if err := k.writeStatus(ctx, pod, s); err != nil {
		return err
	}
	if !stopping(pod) || s.app != nil {
		return nil
	}
	s.end()
	if pod.DeletionTimestamp == nil {
		return nil // an evicted pod stays until somebody deletes it
	}
	return k.removePod(ctx, pod)
}

func evicted(pod *corev1.Pod) bool { return Behaviour(pod.Annotations[BehaviourAnnotation]) == Evicted }

// stopping pods lose their containers for good.
func stopping(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil || evicted(pod) }

// sandboxOf returns the sandbox of a pod, or nil. It ends one whose pod is gone or has been replaced.
func (k *Kubelet) sandboxOf(key string, pod *corev1.Pod) *sandbox {
	k.mu.Lock()
	s := k.running[key]
	if s == nil || pod != nil && pod.UID == s.uid {
		k.mu.Unlock()
		return s
	}
	delete(k.running, key)
	k.mu.Unlock()
	s.end()
	return nil
}

func (k *Kubelet) createSandbox(pod *corev1.Pod) (*sandbox, error) {
	node, err := k.nodes.Get(pod.Spec.NodeName)
	if err != nil {
		return nil, err
	}
	s := &sandbox{uid: pod.UID, ips: internalIPs(node), startAt: time.Now()}
	if !pod.Spec.HostNetwork {
		if s.ips, err = k.Addresses.Assign(pod, node); err != nil {
			return nil, fmt.Errorf("assign an address: %w", err)
		}
		s.release = func() { k.Addresses.Release(s.ips) }
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.running[keyOf(pod)] = s
	return s, nil
}

// runContainers takes the containers one step towards what the pod asks for.
func (k *Kubelet) runContainers(ctx context.Context, pod *corev1.Pod, s *sandbox) (err error) {
	key, stop := keyOf(pod), stopping(pod)
	var images []string
	for _, container := range longLived(pod) {
		images = append(images, container.Image)
	}
	if s.app != nil && s.app.exited() {
		s.app, s.startAt = nil, time.Now().Add(restartPause)
		if !stop {
			s.restarts++
		}
	}
	switch pause := time.Until(s.startAt); {
	case s.app != nil && (stop || !slices.Equal(images, s.images)):
		grace := ptr.Deref(pod.DeletionGracePeriodSeconds, ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, 0))
		s.app.terminate(k.Clock, preStopSleep(pod), time.Duration(grace)*time.Second, func() { k.podQueue.Add(key) })
	case s.app != nil || stop:
	case pause > 0:
		k.podQueue.AddAfter(key, pause)
	default:
		program, err := k.programOf(ctx, pod)
		if err != nil {
			return err
		}
		if s.app, err = startApp(k.Network, pod, s.ips, program); err != nil {
			return err
		}
		s.images, s.startAt = images, time.Now()
		s.warmAt = time.Time{}
		if delay := probeDelay(pod); delay > 0 {
			s.warmAt = k.Clock.Now().Add(delay)
		}
	}
	behaviour := Behaviour(pod.Annotations[BehaviourAnnotation])
	if s.app != nil {
		err = s.app.behave(behaviour)
	}
	s.behaviour.Store(behaviour)
	k.resize(pod, s)
	return err
}

// resize gives the containers the resources of the spec, after a pause and without a restart.
func (k *Kubelet) resize(pod *corev1.Pod, s *sandbox) {
	wanted := map[string]corev1.ResourceRequirements{}
	for _, container := range longLived(pod) {
		if len(container.Resources.Requests) > 0 {
			wanted[container.Name] = container.Resources
		}
	}
	if s.resources != nil && s.resizeAt.IsZero() && !equality.Semantic.DeepEqual(s.resources, wanted) {
		s.resizeAt = time.Now().Add(resizePause)
	}
	if pause := time.Until(s.resizeAt); pause > 0 {
		k.podQueue.AddAfter(keyOf(pod), pause)
		return
	}
	s.resources, s.resizeAt = wanted, time.Time{}
}

func (k *Kubelet) removePod(ctx context.Context, pod *corev1.Pod) error {
	err := k.client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{
		GracePeriodSeconds: new(int64(0)),
		Preconditions:      metav1.NewUIDPreconditions(string(pod.UID)),
	})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// longLived lists a pod's containers and native sidecars.
func longLived(pod *corev1.Pod) []corev1.Container {
	sidecars := slices.DeleteFunc(slices.Clone(pod.Spec.InitContainers), func(c corev1.Container) bool { return !isSidecar(c) })
	return append(sidecars, pod.Spec.Containers...)
}

func isSidecar(c corev1.Container) bool {
	return ptr.Deref(c.RestartPolicy, "") == corev1.ContainerRestartPolicyAlways
}

// preStopSleep is the longest preStop hook: the sleep action, or a command that ends in "sleep SECONDS".
func preStopSleep(pod *corev1.Pod) (longest time.Duration) {
	for _, container := range longLived(pod) {
		if container.Lifecycle == nil || container.Lifecycle.PreStop == nil {
			continue
		}
		switch hook := container.Lifecycle.PreStop; {
		case hook.Sleep != nil:
			longest = max(longest, time.Duration(hook.Sleep.Seconds)*time.Second)
		case hook.Exec != nil:
			_, text, _ := strings.Cut(strings.Join(hook.Exec.Command, " "), "sleep ")
			if seconds, err := strconv.ParseFloat(text, 64); err == nil {
				longest = max(longest, time.Duration(seconds*float64(time.Second)))
			}
		}
	}
	return longest
}
