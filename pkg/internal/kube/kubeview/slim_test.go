package kubeview

import (
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/cache"
)

func TestPodsAreListedInSlimPages(t *testing.T) {
	t.Parallel()
	client := fake.NewClientset()
	client.PrependReactor("list", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
		list, _ := action.(clienttesting.ListActionImpl)
		options := list.ListOptions
		if options.Limit == 0 || options.ResourceVersion == "0" {
			t.Errorf("the API server would send all pods at once for %+v", options)
		}
		page := &v1.PodList{Items: []v1.Pod{{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "pod" + options.Continue},
			Spec:       v1.PodSpec{NodeName: "node", Containers: []v1.Container{{Name: "bulk"}}},
		}}}
		if options.Continue == "" {
			page.Continue = "2"
			page.Items = append(page.Items, v1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "ordinary", OwnerReferences: ownedBy("apps/v1")}})
		}
		return true, page, nil
	})
	informer := newPodInformer(client, 0)
	go informer.RunWithContext(t.Context())
	cache.WaitForCacheSync(t.Context().Done(), informer.HasSynced)
	for _, key := range []string{"default/pod", "default/pod2"} {
		if pod := get[v1.Pod](informer, key); pod == nil || pod.Spec.NodeName != "node" || len(pod.Spec.Containers) > 0 {
			t.Errorf("%s is %v, want it with its node and without containers", key, pod)
		}
	}
	if view := (&View{PodCache: informer}); view.Pod("default", "ordinary") != nil || !view.OrdinaryPodStays("default", "ordinary") {
		t.Error("want the ordinary pod known, by its name only")
	}
}

func ownedBy(apiVersion string) []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: apiVersion}}
}

func TestOnlyOrdinaryPodsAreCachedByName(t *testing.T) {
	t.Parallel()
	ports := []v1.ContainerPort{{Name: "web"}}
	for name, test := range map[string]struct {
		edit func(*v1.Pod)
		kept bool
	}{
		"of a Deployment":   {func(*v1.Pod) {}, false},
		"of a Job":          {func(p *v1.Pod) { p.OwnerReferences = ownedBy("batch/v1") }, false},
		"an init container": {func(p *v1.Pod) { p.Spec.InitContainers = []v1.Container{{Ports: ports}} }, false},
		"of OpenKruise":     {func(p *v1.Pod) { p.OwnerReferences = ownedBy("apps.kruise.io/v1alpha1") }, true},
		"without an owner":  {func(p *v1.Pod) { p.OwnerReferences = nil }, true},
		"a gate":            {func(p *v1.Pod) { p.Spec.ReadinessGates = []v1.PodReadinessGate{{ConditionType: "a"}} }, true},
		"our marker":        {func(p *v1.Pod) { p.Labels = map[string]string{"alicloud-ccm.io/load-balancer": "true"} }, true},
		"a hold":            {func(p *v1.Pod) { p.Labels = map[string]string{"lifecycle.apps.kruise.io/state": "Updating"} }, true},
		"a sidecar's port": {func(p *v1.Pod) {
			p.Spec.InitContainers = []v1.Container{{Ports: ports, RestartPolicy: new(v1.ContainerRestartPolicyAlways)}}
		}, true},
	} {
		pod := &v1.Pod{ObjectMeta: metav1.ObjectMeta{OwnerReferences: ownedBy("apps/v1")}}
		test.edit(pod)
		if _, kept := cached(pod).(*v1.Pod); kept != test.kept {
			t.Errorf("%s: kept as a Pod: %t, want %t", name, kept, test.kept)
		}
	}
}
