package world

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const reportLines = 40

// finish stops the controllers, judges their logs, and explains a failure.
func (w *World) finish() {
	for _, c := range w.controllers {
		c.Kill()
		if fault := c.fault(); fault != "" {
			w.t.Errorf("the controller's log has %s", fault)
		}
	}
	if !w.t.Failed() {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	var report strings.Builder
	section := func(title string, lines ...string) {
		if len(lines) > 0 {
			fmt.Fprintf(&report, "\n--- %s\n%s\n", title, strings.Join(lines[max(0, len(lines)-reportLines):], "\n"))
		}
	}
	for i, c := range w.controllers {
		section(fmt.Sprintf("the end of the log of controller %d", i+1), c.Tail(reportLines))
	}
	for _, err := range []error{w.Cluster.Err(), w.Kubelet.LastError()} {
		if err != nil {
			section("trouble in the cluster", err.Error())
		}
	}
	section("Services", w.describeServices(ctx)...)
	section("Gateways", w.describeGateways(ctx)...)
	section("zone records", w.describeRecords()...)
	section("Warning events", w.describeWarnings(ctx)...)
	section("requests that RBAC refused", w.describeRefusals()...)
	section("the last cloud calls", w.describeCalls()...)
	w.t.Logf("%s", report.String())
}

func (w *World) describeServices(ctx context.Context) (lines []string) {
	services, err := w.Client.CoreV1().Services("").List(ctx, metav1.ListOptions{LabelSelector: "component!=apiserver"})
	if err != nil {
		return []string{err.Error()}
	}
	for _, s := range services.Items {
		lines = append(lines, fmt.Sprintf("%s/%s: %s, address %q, deleting %t, finalizers %v, annotations %v",
			s.Namespace, s.Name, s.Spec.Type, Address(&s), s.DeletionTimestamp != nil, s.Finalizers, s.Annotations))
		lines = append(lines, describeConditions("  ", s.Status.Conditions)...)
	}
	return lines
}

func describeConditions(prefix string, conditions []metav1.Condition) (lines []string) {
	for _, c := range conditions {
		lines = append(lines, fmt.Sprintf("%s%s=%s %s: %s", prefix, c.Type, c.Status, c.Reason, c.Message))
	}
	return lines
}

func (w *World) describeWarnings(ctx context.Context) (lines []string) {
	events, err := w.Client.CoreV1().Events("").List(ctx, metav1.ListOptions{FieldSelector: "type=Warning"})
	if err != nil {
		return []string{err.Error()}
	}
	for _, e := range events.Items {
		lines = append(lines, fmt.Sprintf("%s %s: %s: %s", e.InvolvedObject.Kind, e.InvolvedObject.Name, e.Reason, e.Message))
	}
	return lines
}

func (w *World) describeRefusals() (lines []string) {
	requests, err := w.Cluster.Requests()
	if err != nil {
		return []string{err.Error()}
	}
	for _, r := range requests {
		if r.Code == http.StatusForbidden {
			lines = append(lines, fmt.Sprintf("%s %s %s/%s", r.Verb, r.Resource, r.Namespace, r.Name))
		}
	}
	return lines
}

func (w *World) describeRecords() (lines []string) {
	for _, record := range w.Cloud.Snapshot().ZoneRecords {
		lines = append(lines, record.String()+" "+record.Remark)
	}
	return lines
}

func (w *World) describeCalls() (lines []string) {
	for _, call := range w.Cloud.Calls() {
		lines = append(lines, call.Time.Format("15:04:05.000 ")+call.String())
	}
	return lines
}
