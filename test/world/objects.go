package world

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
)

// patience is for edits that race with a controller's.
func patience() wait.Backoff {
	return wait.Backoff{Steps: 50, Duration: 10 * time.Millisecond, Jitter: 1}
}

// splitName reads "name" or "namespace/name".
func splitName(full string) (namespace, name string) {
	if namespace, name, ok := strings.Cut(full, "/"); ok {
		return namespace, name
	}
	return metav1.NamespaceDefault, full
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func (w *World) waitGone(what string, get func() error) {
	w.t.Helper()
	w.Eventually(what+" to go", func() error {
		if err := get(); err != nil {
			return ignoreNotFound(err)
		}
		return errors.New("it is still there")
	})
}

// Events lists the events about an object, such as a Service or a Node, oldest first.
func (w *World) Events(object metav1.Object) []corev1.Event {
	w.t.Helper()
	list, err := w.Client.CoreV1().Events(object.GetNamespace()).List(w.Context(), metav1.ListOptions{FieldSelector: "involvedObject.name=" + object.GetName()})
	w.Must(err)
	// Events about Nodes often carry the name, or nothing, in place of the UID.
	return slices.DeleteFunc(list.Items, func(e corev1.Event) bool {
		about := e.InvolvedObject
		return about.Namespace != object.GetNamespace() || about.Kind != "Node" && object.GetUID() != "" && about.UID != object.GetUID()
	})
}

// Warnings is Events, but only those of type Warning, and without those that Kubernetes gives about races of its own.
func (w *World) Warnings(object metav1.Object) []corev1.Event {
	w.t.Helper()
	kubernetes := []string{"ipallocator-repair-controller", "portallocator-repair-controller", "endpoint-controller", "endpoint-slice-controller"}
	return slices.DeleteFunc(w.Events(object), func(e corev1.Event) bool {
		return e.Type != corev1.EventTypeWarning || slices.Contains(kubernetes, e.ReportingController)
	})
}

// WaitEvent waits for an event about an object with a reason (any, if empty) and a message that has all the texts.
func (w *World) WaitEvent(object metav1.Object, reason string, texts ...string) (found corev1.Event) {
	w.t.Helper()
	w.Eventually(fmt.Sprintf("an event %s %q on %s", reason, texts, object.GetName()), func() error {
		var seen []string
		for _, found = range w.Events(object) {
			if (reason == "" || found.Reason == reason) && containsAll(found.Message, texts) {
				return nil
			}
			seen = append(seen, found.Reason+": "+found.Message)
		}
		return fmt.Errorf("its events are %q", seen)
	})
	return found
}

func containsAll(message string, texts []string) bool {
	return !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(message, text) })
}
