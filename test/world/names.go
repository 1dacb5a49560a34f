package world

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// PrivateZoneFlag runs the usual controllers, and pvtz.
const PrivateZoneFlag = "--controllers=node,route,service,nlb,pvtz"

// WithPrivateZone returns the options with pvtz on, for the simulator's default zone.
// Their own config keys win, and so does their own --controllers.
func WithPrivateZone(options ControllerOptions) ControllerOptions {
	config := map[string]any{"privateZoneId": sim.PrivateZoneID}
	maps.Copy(config, options.Config)
	options.Config = config
	// A second --controllers would add to the first.
	if !slices.ContainsFunc(options.Flags, func(flag string) bool { return strings.HasPrefix(flag, "--controllers") }) {
		options.Flags = append([]string{PrivateZoneFlag}, options.Flags...)
	}
	return options
}

// InZone is the full name of a name within the default zone.
func InZone(name string) string { return name + "." + sim.PrivateZoneName }

// PrivateName is the full name of a Service in the default zone.
func PrivateName(service *corev1.Service) string {
	return InZone(service.Name + "." + service.Namespace + ".svc")
}

// LookUp asks the VPC's name server for the addresses of a full name, and sorts them. A name without any is no error.
// It may be used from any goroutine.
func (w *World) LookUp(name string) ([]string, error) {
	// The final dot keeps the machine's search domains out of the query.
	found, err := w.Cloud.Resolver().LookupNetIP(w.Context(), "ip", strings.TrimSuffix(name, ".")+".")
	if failure, ok := errors.AsType[*net.DNSError](err); ok && failure.IsNotFound {
		return nil, nil
	}
	return sortedAddresses(found), err
}

func sortedAddresses(addresses []netip.Addr) (texts []string) {
	for _, address := range addresses {
		texts = append(texts, address.Unmap().String())
	}
	slices.Sort(texts)
	return texts
}

// WaitResolves waits until DNS gives exactly these addresses for a full name, through any CNAMEs. With none, it waits
// until the name has no address. Cloud.Resolve gives those of an NLB.
func (w *World) WaitResolves(name string, addresses ...string) {
	w.t.Helper()
	want := slices.Sorted(slices.Values(addresses))
	w.Eventually(fmt.Sprintf("%s to resolve to %v", name, want), func() error {
		got, err := w.LookUp(name)
		if err == nil && !slices.Equal(got, want) {
			return fmt.Errorf("it resolves to %v", got)
		}
		return err
	})
}
