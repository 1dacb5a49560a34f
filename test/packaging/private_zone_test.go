//go:build packaging

package packaging

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

const zoneValues = "privateZone.enabled=true,privateZone.id=df2d03865266bd9842306db586d3a1b2"

// templateFile renders the chart with a file of values, where YAML decides their types.
func templateFile(t *testing.T, values string) (string, error) {
	t.Helper()
	helm := tool(t, "helm", "template", "ccm", chart, "--set", requiredValues, "--values", "-")
	helm.Stdin = strings.NewReader(values)
	return output(helm)
}

func TestPrivateZoneJoinsTheOtherControllers(t *testing.T) {
	for values, want := range map[string]string{
		zoneValues:                        "--controllers=*,pvtz",
		zoneValues + ",extraArgs=null":    "--controllers=*,pvtz",
		zoneValues + ",extraArgs={--v=2}": "--controllers=*,pvtz",

		zoneValues + ",extraArgs={--cluster-name=eu-pvtz}":             "--controllers=*,pvtz",
		zoneValues + `,extraArgs={--v=2,--controllers=node\,service}`:  "--controllers=pvtz",
		zoneValues + `,extraArgs={--controllers,-nlb\,*}`:              "--controllers=pvtz",
		"privateZone.enabled=true,clusterID=,existingConfigMap=config": "--controllers=*,pvtz",
	} {
		t.Run(values, func(t *testing.T) {
			without := render(t, values, "privateZone.enabled=false").pod(t).Containers[0].Args
			with := render(t, values).pod(t).Containers[0].Args
			at := slices.Index(with, want)
			if at < 0 || !slices.Equal(slices.Concat(with[:at], with[at+1:]), without) {
				t.Errorf("got the arguments %q, want %s added to %q", with, want, without)
			}
		})
	}
}

func TestPrivateZoneReachesTheCloudConfig(t *testing.T) {
	for zone, want := range map[string]string{
		"id: df2d0386":                   "privateZoneId: df2d0386",
		"id: df2d0386, recordTTL: null":  "privateZoneId: df2d0386",
		"id: df2d0386, recordTTL: 5":     "privateZoneId: df2d0386\n  privateZoneRecordTTL: 5",
		"id: df2d0386, recordTTL: 86400": "privateZoneId: df2d0386\n  privateZoneRecordTTL: 86400",

		"id: '01234567890123456789012345678901'": `privateZoneId: "01234567890123456789012345678901"`,
		"id: '12345678901234567890123456789e12'": `privateZoneId: "12345678901234567890123456789e12"`,
	} {
		t.Run(zone, func(t *testing.T) {
			text, err := templateFile(t, "privateZone: {enabled: true, "+zone+"}")
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff("Global:\n  clusterID: prod-1\n  "+want+"\n", parseManifest(t, text).cloudConfig(t)); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestPrivateZoneChangesNothingWhileOff(t *testing.T) {
	// The value is missing after "helm upgrade --reuse-values" from a chart that lacks it.
	for _, values := range []string{"privateZone=null", "privateZone.id=df2d0386,privateZone.recordTTL=30"} {
		for _, mode := range []string{"mode=full", companionValues, "clusterID=,existingConfigMap=config"} {
			if diff := cmp.Diff(render(t, mode), render(t, mode, values)); diff != "" {
				t.Errorf("%s with %s (-want +got):\n%s", mode, values, diff)
			}
		}
	}

	// The first release passed these keys on, and they had no effect.
	objects := render(t, "cloudConfig.privateZoneId=old,cloudConfig.privateZoneRecordTTL=1")
	const want = "Global:\n  clusterID: prod-1\n  privateZoneId: old\n  privateZoneRecordTTL: 1\n"
	if diff := cmp.Diff(want, objects.cloudConfig(t)); diff != "" {
		t.Errorf("cloud config (-want +got):\n%s", diff)
	}
	if diff := cmp.Diff(render(t).pod(t), objects.pod(t)); diff != "" {
		t.Errorf("pod (-want +got):\n%s", diff)
	}
}

func TestChartRefusesABadPrivateZone(t *testing.T) {
	const existing = "privateZone.enabled=true,clusterID=,existingConfigMap=config"
	for _, tc := range []struct{ values, cause string }{
		{"privateZone.enabled=true", "privateZone.id is required"},
		{"privateZone=df2d0386", "/privateZone"},
		{zoneValues + ",privateZone.ttl=60", "'ttl' not allowed"},
		{zoneValues + ",privateZone.id=df2d 0386", "/privateZone/id"},
		{zoneValues + ",privateZone.recordTTL=4", "/privateZone/recordTTL"},
		{zoneValues + ",privateZone.recordTTL=86401", "/privateZone/recordTTL"},
		{zoneValues + ",privateZone.recordTTL=60s", "/privateZone/recordTTL"},
		{zoneValues + "," + companionValues, "privateZone.enabled needs mode=full"},
		{zoneValues + ",cloudConfig.PrivateZoneID=other", "set the value privateZone.id"},
		{zoneValues + ",cloudConfig.privateZoneRecordTTL=30", "set the value privateZone.recordTTL"},
		{zoneValues + `,extraArgs={--controllers=*\,-pvtz,--v=2}`, "extraArgs has -pvtz"},
		{zoneValues + `,extraArgs={--controllers,-pvtz\,*}`, "extraArgs has -pvtz"},
		{existing + ",privateZone.id=df2d0386", "write privateZoneId and privateZoneRecordTTL into that ConfigMap"},
		{existing + ",privateZone.recordTTL=30", "write privateZoneId and privateZoneRecordTTL into that ConfigMap"},
	} {
		if _, err := template(t, chart, tc.values); !strings.Contains(fmt.Sprint(err), tc.cause) {
			t.Errorf("%s: got the error %v, want one that says %q", tc.values, err, tc.cause)
		}
	}

	// As a number, such an id has lost digits before the chart sees it.
	for _, id := range []string{"12345678901234567890123456789012", "12345678901234567890123456789e12"} {
		_, err := templateFile(t, "privateZone: {enabled: true, id: "+id+"}")
		if !strings.Contains(fmt.Sprint(err), "'/privateZone/id': got number, want string") {
			t.Errorf("%s: got the error %v, want one that asks for a string", id, err)
		}
	}
}

func TestNotesNameThePrivateZone(t *testing.T) {
	t.Parallel()
	o := operator{t, startControlPlane(t)}
	for values, want := range map[string]string{
		zoneValues:                "names in the PrivateZone df2d03865266bd9842306db586d3a1b2.",
		"privateZone.id=df2d0386": "no effect until you set privateZone.enabled=true",

		"privateZone.enabled=true,clusterID=,existingConfigMap=config": "privateZoneId names in the ConfigMap config.",
	} {
		notes, err := o.helm("install", "ccm", chart, "--dry-run=server", "--set", requiredValues, "--set", values)
		if err != nil || !strings.Contains(notes, want) {
			t.Errorf("%s: error %v, and the notes lack %q:\n%s", values, err, want, notes)
		}
	}
}

// TestInstalledControllerPublishesNames runs the binary as the chart describes it, under the shipped roles.
func TestInstalledControllerPublishesNames(t *testing.T) {
	t.Parallel()
	plane := startControlPlane(t)
	operator{t, plane}.kubectl("", "create", "service", "externalname", "db", "--external-name=db.example.com")

	for name, tc := range map[string]struct {
		values string
		ttl    int
	}{
		"default controllers": {"privateZone.recordTTL=30", 30},
		"own controllers":     {`extraArgs={--controllers=node\,route}`, 60},
	} {
		t.Run(name, func(t *testing.T) {
			o := operator{t, plane}
			cloud := sim.Start(t, sim.Options{})
			if err := cloud.SetPolicy([]byte(readFile(t, "cloud-config/ram-policy.json"))); err != nil {
				t.Fatal(err)
			}
			o.mustHelm("install", "ccm", chart, "--set", requiredValues, "--set", tc.values,
				"--set", "privateZone.enabled=true,privateZone.id="+sim.PrivateZoneID)
			defer o.mustHelm("uninstall", "ccm")
			controller, _ := runPod(o, cloud, controllerName)
			defer o.kubectl("", "delete", "--ignore-not-found", "lease/ccm", "lease/"+companionName)
			defer controller.Kill()

			assertServesNewNode(o, cloud, controller)
			isWanted := func(r sim.ZoneRecord) bool {
				return r.String() == "db.kube-system.svc CNAME db.example.com" && r.TTL == tc.ttl
			}
			err := wait.PollUntilContextTimeout(t.Context(), 50*time.Millisecond, patience, true, func(context.Context) (bool, error) {
				return slices.ContainsFunc(cloud.ZoneRecords(sim.PrivateZoneID), isWanted), nil
			})
			if err != nil {
				t.Errorf("no CNAME with a TTL of %d among %v:\n%s", tc.ttl, cloud.ZoneRecords(sim.PrivateZoneID), controller.Tail(30))
			}
		})
	}
	assertNothingForbidden(t, plane)
}

// The API server compiles the condition when it stores it.
func TestAdmissionSeesEveryServiceWithPrivateNames(t *testing.T) {
	t.Parallel()
	o := operator{t, startControlPlane(t)}
	o.mustHelm("install", "ccm", chart, "--set", requiredValues, "--set", zoneValues+",admission.enabled=true")
	o.assertField("validatingwebhookconfiguration/alicloud-ccm-services", ".webhooks[0].matchConditions[0].expression",
		"object.spec.type == 'LoadBalancer' || has(object.metadata.annotations) && "+
			"'alicloud-ccm.io/private-dns-names' in object.metadata.annotations")
}
