package manager

import (
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/config"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/preflight/needs"
)

// narrowToCompanion takes the nodes, the routes and the shared lease out of the defaults, and refuses flags that ask for them.
func (f *flags) narrowToCompanion(given *pflag.FlagSet, mistakes *config.Mistakes) {
	if given.Changed("controllers") {
		named := slices.DeleteFunc(slices.Clone(f.controllerNames), func(name string) bool { return strings.TrimSpace(name) == "*" })
		asked := parseControllers(named, &config.Mistakes{})
		if asked.node || asked.nodeLifecycle || asked.route {
			mistakes.Addf("--controllers: --companion runs no node or route controller; name only service and nlb")
		}
	}
	if f.selected.pvtz {
		mistakes.Addf("--controllers: --companion cannot run pvtz, as the names of all Services are the other controller's job; remove it")
	}
	if given.Changed("configure-cloud-routes") && f.configureRoutes {
		mistakes.Addf("--configure-cloud-routes: --companion keeps no routes; remove the flag")
	}
	if strings.TrimSpace(f.clusterCIDR) != "" {
		mistakes.Addf("--cluster-cidr: --companion keeps no routes; remove the flag")
	}
	f.selected = selection{clb: f.selected.clb, nlb: f.selected.nlb}
	f.configureRoutes = false

	if f.webhooks.enabled() && !given.Changed("gate-webhook-service") {
		mistakes.Addf("--gate-webhook-service: --companion needs it for its webhooks, as the default is the full installation's")
	}

	lease := needs.CompanionLease()
	if given.Changed("leader-elect-resource-name") && f.election.name != lease.Name {
		mistakes.Addf("--leader-elect-resource-name: --companion always takes the lease %s; remove the flag", lease)
	}
	if given.Changed("leader-elect-resource-namespace") && f.election.namespace != lease.Namespace {
		mistakes.Addf("--leader-elect-resource-namespace: --companion always takes the lease %s; remove the flag", lease)
	}
	f.election.namespace = lease.Namespace
	f.election.name = lease.Name
}
