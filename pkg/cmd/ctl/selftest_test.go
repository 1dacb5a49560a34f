package ctl

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/selftest"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// customer has an account on a simulated clock, and no cluster.
type customer struct {
	*sim.Cloud
	t   *testing.T
	env map[string]string
	// keyboard is nil without a terminal.
	keyboard io.Reader
	// interrupt is Ctrl-C for the command that runs.
	interrupt context.CancelFunc
}

func asCustomer(t *testing.T, test func(*testing.T, *customer)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		// The clock stops with the test, so whatever still sleeps must wake before that.
		t.Cleanup(func() { time.Sleep(time.Hour) })
		cloud := sim.Start(t, sim.Options{InMemory: true, Latency: 50 * time.Millisecond, JobTime: time.Second, Answers: sim.ProfileOfTest(t)})
		env := map[string]string{"ALIBABA_CLOUD_ACCESS_KEY_ID": sim.AccessKeyID, "ALIBABA_CLOUD_ACCESS_KEY_SECRET": sim.AccessKeySecret,
			"ALICLOUD_CLIENT_SCHEME": "HTTP"}
		for _, product := range []string{"SLB", "NLB", "VPC", "ECS", "CAS", "PVTZ", "STS", "METADATA"} {
			env[product+"_ENDPOINT"] = cloud.URL()
		}
		test(t, &customer{Cloud: cloud, t: t, env: env})
	})
}

// run takes a command line without its "ccmctl".
func (c *customer) run(wantStatus int, line string) output {
	c.t.Helper()
	var stdout, stderr strings.Builder
	a := &app{in: c.keyboard, interactive: c.keyboard != nil, out: &stdout, errOut: &stderr, transport: c.Cloud, shield: context.WithCancel,
		getenv: func(name string) string { return c.env[name] }}
	var ctx context.Context
	ctx, c.interrupt = context.WithCancel(c.t.Context())
	defer c.interrupt()
	if status := a.run(ctx, strings.Fields(line)); status != wantStatus {
		c.t.Fatalf("ccmctl %s: exit status %d, want %d\n%s%s", line, status, wantStatus, &stdout, &stderr)
	}
	return output{c.t, stdout.String(), stderr.String()}
}

func (c *customer) expectNoWrite() {
	c.t.Helper()
	if writes := c.Calls(sim.Match{Writes: true}); len(writes) > 0 {
		c.t.Errorf("the account was written to: %v", writes)
	}
}

func (c *customer) expectNothingLeft() {
	c.t.Helper()
	if left := c.Leftovers(); len(left) > 0 {
		c.t.Errorf("left in the account: %v", left)
	}
}

const (
	inRegion     = "selftest --region " + sim.Region
	selftestLine = inRegion + " --vpc " + sim.VPCID + " --vswitches " + sim.VSwitchH + "," + sim.VSwitchI
)

func TestSelftestCreatesNothingWithoutAYes(t *testing.T) {
	asCustomer(t, func(t *testing.T, c *customer) {
		c.run(exitFailure, selftestLine).says("a private CLB", "a private NLB", "BILLED", "slb: ", "CreateLoadBalancer", "give --yes")
		for _, answer := range []string{"", "\n", "n\n", "yesterday\n"} {
			c.keyboard = strings.NewReader(answer)
			c.run(exitFailure, selftestLine).says("BILLED", "[y/N]", "nothing was created")
		}

		silent, keys := io.Pipe()
		defer keys.Close()
		c.keyboard = silent
		time.AfterFunc(time.Hour, func() { c.interrupt() })
		c.run(exitFailure, selftestLine).says("[y/N]", "interrupted")
		c.expectNoWrite()
	})
}

func TestSelftestPassesAfterAYes(t *testing.T) {
	asCustomer(t, func(t *testing.T, c *customer) {
		c.keyboard = strings.NewReader("Y\n")
		path := filepath.Join(t.TempDir(), "report.json")
		out := c.run(exitClean, selftestLine+" --instance "+c.AddInstance(sim.Instance{}).ID+" --report "+path)
		out.says("CLB: source ranges (3 of 10)", "passed NLB delete", "QUESTION ANSWER EVIDENCE", "slb writes", "nlb:CreateListener",
			"18 passed, 0 failed, 0 skipped", "All that the run made is removed", "The report is in "+path, "on 40 more ports")
		c.expectNothingLeft()
		report, err := os.ReadFile(path)
		if err != nil || !json.Valid(report) || !strings.Contains(string(report), `"exchanges"`) {
			t.Errorf("the report is %.200s (%v)", report, err)
		}
	})
}

func TestSelftestExitsWithFindingsIfACheckFails(t *testing.T) {
	asCustomer(t, func(t *testing.T, c *customer) {
		c.Deny("slb:CreateLoadBalancer", "nlb:CreateLoadBalancer")
		out := c.run(exitFindings, selftestLine+" --yes -o json")
		result := decode[selftest.Result](out)
		if result.Count(selftest.Failed) != 2 || !result.Cleanup.Complete || strings.Contains(out.stdout, "null") {
			t.Errorf("the result is %s", out.stdout)
		}
		c.expectNothingLeft()
	})
}

func TestSelftestCleansUpOnCtrlC(t *testing.T) {
	asCustomer(t, func(t *testing.T, c *customer) {
		c.Inject(sim.Fault{Match: sim.Match{Action: "CreateAccessControlList"}, After: func(sim.Call) { c.interrupt() }})
		path := filepath.Join(t.TempDir(), "report.json")
		c.run(exitFailure, selftestLine+" -y --report "+path).
			says("Interrupted: removing what was made", "passed CLB create", "0 failed", "All that the run made is removed", "The report is in")
		c.expectNothingLeft()
	})
}

func TestSelftestNamesTheCommandThatRemovesWhatIsLeft(t *testing.T) {
	asCustomer(t, func(t *testing.T, c *customer) {
		c.Deny("slb:DeleteLoadBalancer", "slb:CreateVServerGroup", "nlb:CreateLoadBalancer")
		out := c.run(exitFailure, selftestLine+" --yes").says("not deleted: ", "may be billed")
		left := c.CLBs()[0].ID
		line := regexp.MustCompile(`to remove it, run: ccmctl (.*)`).FindStringSubmatch(out.stderr)[1]
		c.run(exitFailure, line).says(left+" not deleted", "slb:DeleteLoadBalancer")
		c.Deny()
		c.run(exitClean, line).says(left+" deleted", "Nothing is left")
		c.expectNothingLeft()
	})
}

func TestSelftestTakesItsPlaceFromACloudConfig(t *testing.T) {
	asCustomer(t, func(t *testing.T, c *customer) {
		path := offline(t).file("config", `{"Global": {"region": "`+sim.Region+`", "vpcid": "`+sim.VPCID+`", "vswitchid": "`+sim.VSwitchH+`"}}`)
		c.run(exitFailure, "selftest --cloud-config "+path).says("In "+sim.Region+", in "+sim.VPCID+" ("+sim.VSwitchH+")", "in one zone")
		c.run(exitFailure, "selftest --cloud-config "+path+" --vswitches "+sim.VSwitchI).says("(" + sim.VSwitchI + ")")
	})
}

func TestSelftestRefusesWrongInputBeforeAnyWrite(t *testing.T) {
	asCustomer(t, func(t *testing.T, c *customer) {
		for line, want := range map[string]string{
			"selftest -y":                                   "give --region, --vpc, --vswitches",
			selftestLine + " vsw-third -y":                  "put commas between vSwitches",
			"selftest --cleanup":                            "give --region (",
			selftestLine + " -y --region Hangzhou":          "is not an ID",
			selftestLine + " -y --vpc vpc-other":            "no VPC vpc-other",
			selftestLine + " -y --report " + t.TempDir():    "--report: ",
			selftestLine + " -y --run 0123456789":           "--run goes with --cleanup",
			inRegion + " --cleanup --run=":                  "ten hex digits",
			inRegion + " --cleanup --report somewhere.json": "no --report",
		} {
			c.run(exitFailure, line).says(want)
		}
		c.Deny("vpc:*")
		c.run(exitFailure, selftestLine+" -y").says("needs these RAM permissions", "vpc:DescribeVSwitches")
		c.expectNoWrite()
	})
}
