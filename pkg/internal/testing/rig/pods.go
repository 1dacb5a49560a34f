package rig

import (
	"context"
	"slices"
	"sync"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
)

// Gate is the readiness gate of the Service "web".
const Gate v1.PodConditionType = "service.readiness.alibabacloud.com/web"

// PodEdit changes a pod.
type PodEdit = func(*v1.Pod)

// CreatePod creates a running pod of the Service "web". Its containers are ready, and it waits for the Gate.
func (r *Rig) CreatePod(name, node, address string, edits ...PodEdit) {
	r.T.Helper()
	pod := &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, Labels: map[string]string{"app": "web"}},
		Spec:       v1.PodSpec{NodeName: node, ReadinessGates: []v1.PodReadinessGate{{ConditionType: Gate}}},
		Status: v1.PodStatus{
			Phase:      v1.PodRunning,
			PodIP:      address,
			PodIPs:     []v1.PodIP{{IP: address}},
			Conditions: []v1.PodCondition{{Type: v1.ContainersReady, Status: v1.ConditionTrue}},
		},
	}
	applyEdits(pod, edits)
	_, err := r.Client.CoreV1().Pods("default").Create(r.T.Context(), pod, metav1.CreateOptions{})
	r.Must(err)
}

// GatedPod is CreatePod for a test that sets the endpoints itself. It returns the pod's endpoint, which is not ready.
func (r *Rig) GatedPod(node, address string) discoveryv1.Endpoint {
	r.T.Helper()
	endpoint := Unready(r.Pod(node, address))
	r.CreatePod(endpoint.TargetRef.Name, node, address, func(pod *v1.Pod) { pod.UID = endpoint.TargetRef.UID })
	return endpoint
}

// GetPod reads a pod afresh.
func (r *Rig) GetPod(name string) *v1.Pod {
	r.T.Helper()
	pod, err := r.Client.CoreV1().Pods("default").Get(r.T.Context(), name, metav1.GetOptions{})
	r.Must(err)
	return pod
}

// UpdatePod changes a pod, its status included, and then calls PublishPods.
func (r *Rig) UpdatePod(name string, edits ...PodEdit) {
	r.T.Helper()
	r.Must(retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		pod := r.GetPod(name)
		applyEdits(pod, edits)
		_, err := r.Client.CoreV1().Pods("default").Update(r.T.Context(), pod, metav1.UpdateOptions{})
		return err
	}))
	r.PublishPods()
}

// PublishPods plays the EndpointSlice controller: it makes the slices of all Services say what the pods of "web" say.
func (r *Rig) PublishPods() {
	r.T.Helper()
	pods, err := r.Client.CoreV1().Pods("default").List(r.T.Context(), metav1.ListOptions{LabelSelector: "app=web"})
	r.Must(err)
	var endpoints []discoveryv1.Endpoint
	for _, pod := range pods.Items {
		serving := PodCondition(&pod, v1.PodReady).Status == v1.ConditionTrue
		deleted := pod.DeletionTimestamp != nil
		endpoints = append(endpoints, discoveryv1.Endpoint{
			Addresses:  []string{pod.Status.PodIP},
			NodeName:   &pod.Spec.NodeName,
			TargetRef:  &v1.ObjectReference{Kind: "Pod", Name: pod.Name, UID: pod.UID},
			Conditions: discoveryv1.EndpointConditions{Ready: new(serving && !deleted), Serving: &serving, Terminating: &deleted},
		})
	}
	services, err := r.Client.CoreV1().Services("default").List(r.T.Context(), metav1.ListOptions{})
	r.Must(err)
	for _, service := range services.Items {
		r.SetEndpoints(&service, endpoints...)
	}
}

// SetCondition gives a pod a condition as of now. An empty status removes it.
func SetCondition(conditionType v1.PodConditionType, status v1.ConditionStatus) PodEdit {
	return func(pod *v1.Pod) {
		conditions := slices.DeleteFunc(pod.Status.Conditions, func(c v1.PodCondition) bool { return c.Type == conditionType })
		if status != "" {
			conditions = append(conditions, v1.PodCondition{Type: conditionType, Status: status, LastTransitionTime: metav1.Now()})
		}
		pod.Status.Conditions = conditions
	}
}

// PodCondition is a condition of a pod, or the zero value.
func PodCondition(pod *v1.Pod, conditionType v1.PodConditionType) v1.PodCondition {
	return Find(pod.Status.Conditions, func(c v1.PodCondition) bool { return c.Type == conditionType })
}

// GateOf is the Gate's condition on the pod behind an endpoint.
func (r *Rig) GateOf(endpoint discoveryv1.Endpoint) v1.PodCondition {
	r.T.Helper()
	return PodCondition(r.GetPod(endpoint.TargetRef.Name), Gate)
}

// Workload stands for every OpenKruise workload that the controller reads. At first it is an empty object.
type Workload struct {
	mu    sync.Mutex
	json  string
	err   error
	reads int
}

// Set gives the workload's JSON.
func (w *Workload) Set(json string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.json = json
}

// Fail makes reads fail with an error, or succeed again if it is nil.
func (w *Workload) Fail(err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.err = err
}

// Reads counts the reads so far.
func (w *Workload) Reads() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.reads
}

func (w *Workload) read(context.Context, string, metav1.OwnerReference) ([]byte, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.reads++
	if w.err != nil {
		return nil, w.err
	}
	return []byte(w.json), nil
}
