package e2e

import (
	"errors"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
	"github.com/alicloud-ccm/alicloud-ccm/test/world"
)

const innerService = `apiVersion: v1
kind: Service
metadata:
  name: db
  annotations: {alicloud-ccm.io/private-dns-names: "database"}
spec:
  ports: [{name: sql, port: 5432}]
`

func TestCcmctlAndTheDryRunCoverThePrivateZone(t *testing.T) {
	t.Parallel()
	w := worlds.New(t, world.Options{NoController: true})
	o := newOperator(t, w)
	expect := func(printed string, texts ...string) {
		t.Helper()
		for _, text := range texts {
			if !strings.Contains(strings.Join(strings.Fields(printed), " "), text) {
				t.Errorf("the output lacks %q:\n%s", text, printed)
			}
		}
	}
	dryRun := func(flags ...string) string {
		w.Controller = w.LaunchController(world.WithPrivateZone(world.ControllerOptions{Flags: append(flags, "--dry-run")}))
		if status := w.Controller.WaitExit(); status != 0 {
			t.Errorf("the dry run exited with %d", status)
		}
		return w.Controller.Log()
	}
	precheck := func() (string, error) {
		event, err := w.Client.CoreV1().Events("kube-system").Get(w.Context(), "CloudControllerManagerPrecheckResult", metav1.GetOptions{})
		return event.Message, err
	}
	w.Cloud.AddZoneRecord(sim.ZoneRecord{Name: "old.shop.svc", Type: "A", Value: "10.96.0.9", Remark: "record.managed.by.ack.ccm"})

	expect(dryRun("--controllers=pvtz"), "+ kubernetes.default.svc A ")
	if _, err := precheck(); err == nil {
		t.Error("a dry run without balancers wrote the pre-check Event")
	}
	expect(dryRun(), "Plan: no Service", "+ kubernetes.default.svc A ")
	message, err := precheck()
	w.Must(err)
	expect(message, `"FailedCount":0`)

	file := w.WriteFile("db.yaml", innerService)
	expect(o.ccmctl(0, "lint", file), "0 errors, 0 warnings")
	expect(o.ccmctl(1, "plan", world.PrivateZoneFlag, "-f", file), "3 records to change", "+ database A <cluster-ip>")
	expect(o.ccmctl(1, "orphans", world.PrivateZoneFlag), "old.shop.svc kept: it has the official controller's remark")
	if writes := w.Cloud.Calls(sim.Match{Writes: true}); len(writes) > 0 {
		t.Fatalf("the cloud was written to: %v", writes)
	}

	w.Cloud.Deny("pvtz:AddZoneRecord")
	w.Controller = w.StartController(world.WithPrivateZone(world.ControllerOptions{}))
	w.Eventually("a doctor that names the permission", func() error {
		printed, _ := o.command(o.binary, "doctor", world.PrivateZoneFlag, "--cloud-config", w.Controller.ConfigFile).CombinedOutput()
		if !strings.Contains(string(printed), "failed   private zone     the controller was refused pvtz:AddZoneRecord") {
			return errors.New(string(printed))
		}
		return nil
	})
	w.Controller.Stop()
	w.Cloud.Deny()
	w.Controller.Restart()
	o.kubectl("apply", "-f", file)
	w.Eventually("a plan without changes", func() error {
		printed, err := o.command(o.binary, "plan", "-A", world.PrivateZoneFlag, "--cloud-config", w.Controller.ConfigFile).CombinedOutput()
		if err != nil {
			return errors.New(string(printed))
		}
		return nil
	})
	w.Controller.Stop()
	o.kubectl("delete", "-f", file)
	expect(o.ccmctl(1, "orphans", world.PrivateZoneFlag, "--delete", "--confirm", world.ClusterID), "database deleted", "db.default.svc deleted")
	expect(o.ccmctl(0, "plan", "-A", world.PrivateZoneFlag), "no record to change")
}
