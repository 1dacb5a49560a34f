package instances

import (
	"context"
	"encoding/json"
	"fmt"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/ecs"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
)

// annotationCheckPending marks a node that was initialised with its source/destination check still on.
const annotationCheckPending = "alicloud-ccm.io/source-dest-check-pending"

func checkPending(node *v1.Node) bool { return node.Annotations[annotationCheckPending] != "" }

// allowForwarding turns off the source/destination check, which drops the packets of routed pods.
func (i *Instances) allowForwarding(ctx context.Context, node *v1.Node, instance ecs.Instance) error {
	if i.options.KeepSourceDestCheck || instance.PrimaryInterfaceID == "" {
		return nil
	}
	on, _, err := get(ctx, i.checks, primaryInterface{instance.Region, instance.PrimaryInterfaceID})
	if on {
		err = i.options.ECS.DisableSourceDestCheck(ctx, instance.Region, instance.PrimaryInterfaceID)
	}
	switch {
	case err == nil:
		return i.setCheckPending(ctx, node, false)
	case openapi.IsPermission(err):
		// Many existing roles lack this permission, and it must not keep every new node out of the cluster.
		i.options.Recorder.Eventf(node, v1.EventTypeWarning, reasonSourceDestCheck,
			"The source/destination check of %s is left as it is; while it is on, it can drop pod traffic: %v",
			instance.PrimaryInterfaceID, err)
		return i.setCheckPending(ctx, node, true)
	}
	return fmt.Errorf("turning off the source/destination check of %s: %w", instance.PrimaryInterfaceID, err)
}

// setCheckPending notes on the Node whether its refreshes must try again, so that a later leader knows too.
func (i *Instances) setCheckPending(ctx context.Context, node *v1.Node, pending bool) error {
	if checkPending(node) == pending {
		return nil
	}
	var patch struct {
		Metadata struct {
			UID types.UID `json:"uid"`
			// A nil value removes the annotation.
			Annotations map[string]*string `json:"annotations"`
		} `json:"metadata"`
	}
	patch.Metadata.UID = node.UID
	patch.Metadata.Annotations = map[string]*string{annotationCheckPending: nil}
	if pending {
		patch.Metadata.Annotations[annotationCheckPending] = new("true")
	}
	body, err := json.Marshal(patch)
	if err == nil {
		_, err = i.options.Client.Patch(ctx, node.Name, types.MergePatchType, body, metav1.PatchOptions{})
	}
	if err != nil {
		return fmt.Errorf("writing the node's annotation %s: %w", annotationCheckPending, err)
	}
	return nil
}
