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
}
