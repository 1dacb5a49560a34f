// Package doctor checks what the controller needs of a cluster and a cloud account. It changes neither.
package doctor

import (
	"context"
	"fmt"
	"net/netip"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/preview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/config"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/gatewayview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/preflight/needs"
)

// Status is how a check went.
type Status string

// The statuses. A check is skipped if it does not apply, or cannot be made.
const (
	OK      Status = "ok"
	Warning Status = "warning"
	Failed  Status = "failed"
	Skipped Status = "skipped"
)

// Check is one result. A name can have several. The JSON form is a promise to users.
type Check struct {
	Name    string `json:"name"`
	Status  Status `json:"status"`
	Message string `json:"message"`
	Remedy  string `json:"remedy,omitempty"`
	// YAML has the lines that the remedy speaks of.
	YAML string `json:"yaml,omitempty"`
}

// Options say what to check.
type Options struct {
	Client   kubernetes.Interface
	Gateways gatewayview.Client
	// Config returns the cloud config, and says where it is from.
	Config func() (file *config.File, source string, err error)
	// Connect returns the way to the cloud, with the VPC filled in.
	Connect func() (*config.Cloud, error)
	// ServiceAccount is the controller's, in Namespace.
	ServiceAccount, Namespace string
	// Companion is set if the controller serves only our own classes.
	Companion                      bool
	TLSSecrets, Routes, GatewayAPI bool
	// PrivateZone is set if the controller runs pvtz. Survey then plans its records.
	PrivateZone bool
	Survey      func(*config.Cloud) (*preview.Survey, error)
	// ClusterCIDRs is empty if the controller's flag is unknown.
	ClusterCIDRs []netip.Prefix
	// Controllers has the names in the installed controller's --controllers, if it has that flag.
	Controllers []string
	// WorkloadsIn limits the check of workloads to one namespace. It is empty for all.
	WorkloadsIn string
}

type doctor struct {
	Options
	checks []Check
	name   string
	nodes  []v1.Node
}

func (d *doctor) note(status Status, remedy, format string, args ...any) {
	d.checks = append(d.checks, Check{Name: d.name, Status: status, Message: fmt.Sprintf(format, args...), Remedy: remedy})
}

// step gives the results of one name.
type step struct {
	name string
	// ready is what an earlier check must have established.
	ready *bool
	run   func(context.Context)
}

// Run makes all checks, and announces each. It fails only if the cluster cannot be read.
func Run(ctx context.Context, options Options, starting func(name string)) ([]Check, error) {
	nodes, err := options.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("read the cluster: %w", err)
	}
	d := &doctor{Options: options, nodes: nodes.Items}
	c := &cloudDoctor{doctor: d}
	steps := []step{
		{"cloud config", nil, c.checkConfig},
		{"controllers", nil, d.checkControllers},
		{"RBAC", nil, d.checkRBAC},
		{"credentials", &c.configured, c.checkCredentials},
		{"RAM permissions", &c.connected, c.checkRAM},
		{"VPC", &c.connected, c.checkVPC},
		{"vSwitches", &c.located, c.checkVSwitches},
		{"route tables", &c.located, c.checkRouteTables},
		{"cluster CIDR", nil, c.checkClusterCIDR},
		{"workloads", &c.connected, c.checkWorkloads},
	}
	if d.GatewayAPI {
		steps = append(steps, step{"Gateway API", nil, d.checkGatewayAPI})
	}
	if d.PrivateZone {
		steps = append(steps, step{"private zone", &c.connected, c.checkPrivateZone})
	}
	for _, check := range steps {
		d.name = check.name
		starting(check.name)
		if check.ready == nil || *check.ready {
			check.run(ctx)
		} else {
			d.note(Skipped, "", "an earlier check failed")
		}
	}
	return d.checks, ctx.Err()
}

// checkControllers looks for what the official sample manifest turns on, and this controller lacks.
func (d *doctor) checkControllers(context.Context) {
	before := len(d.checks)
	for _, name := range d.Controllers {
		if what := needs.UnsupportedController(name); what != "" {
			d.note(Failed, "remove it, and run that controller separately if you use it",
				"--controllers names %s (%s), so the controller does not start", name, what)
		}
	}
	if len(d.checks) == before {
		d.note(OK, "", "none is asked for that only the official controller has")
	}
}
