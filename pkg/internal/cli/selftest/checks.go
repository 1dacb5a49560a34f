package selftest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
)

// The ports of the listeners.
const (
	redirectPort int32 = 80
	tlsPort      int32 = 443
	tcpPort      int32 = 800
	udpPort      int32 = 801
	httpPort     int32 = 802
	addedPort    int32 = 803
	askerPort    int32 = 900
)

// BackendPorts is the first of the 1,000 ports at which the user's instance may be registered.
// They lie above node ports and Linux's ephemeral ones, so that nothing of the user's is likely to listen there.
const BackendPorts int32 = 61000

// These ranges are reserved for documentation, so they admit nobody.
const firstRange, secondRange, thirdRange = "192.0.2.0/24", "198.51.100.0/24", "203.0.113.0/24"

// Only these two schedulers are documented for every protocol of both kinds.
const editedScheduler, driftedScheduler = "rr", "wrr"

var tcpListener = model.Port{Protocol: setting.TCP, Number: tcpPort}

// listen adds a port to the Service.
func (l *lane) listen(protocol setting.Protocol, number int32) model.Port {
	name := strings.ToLower(string(protocol))
	l.service.Spec.Ports = append(l.service.Spec.Ports, v1.ServicePort{Name: fmt.Sprintf("%s-%d", name, number),
		Protocol: v1.Protocol(protocol.Transport()), Port: number, NodePort: BackendPorts + number})
	if protocol != protocol.Transport() {
		list := fmt.Sprintf("%s,%s:%d", l.service.Annotations[annotation.Of(annotation.ProtocolPort)], name, number)
		l.annotate(annotation.ProtocolPort, strings.TrimPrefix(list, ","))
	}
	return model.Port{Protocol: protocol, Number: number}
}

// running expects a listener on each port.
func running(observed *model.Observed, ports ...model.Port) error {
	for _, port := range ports {
		if listener := observed.Listener(port); listener == nil || listener.Stopped {
			return fmt.Errorf("no listener runs on %s", port)
		}
	}
	return nil
}

func (l *lane) create(ctx context.Context) (string, error) {
	if err := l.open(ctx, inventoryOf(l.kind, l.driver())); err != nil {
		return "", err
	}
	l.annotate(setting.AddressType, "intranet")
	l.annotate(annotation.Tags, runTag+"="+l.RunID)
	port := l.listen(setting.TCP, tcpPort)
	err := l.apply(ctx, l.syncAll, func(observed *model.Observed) error {
		instance := observed.Instance
		switch {
		case !strings.EqualFold(instance.Settings[setting.AddressType], "intranet"):
			return errors.New("the balancer is not private")
		case instance.Address+instance.Hostname == "" || len(l.service.Status.LoadBalancer.Ingress) == 0:
			return errors.New("the Service has no address")
		}
		return running(observed, port)
	})
	if err != nil {
		return "", err
	}
	return l.observed.Instance.ID + " is private, and listens on TCP", nil
}

func (l *lane) addListeners(ctx context.Context) (string, error) {
	ports := []model.Port{l.listen(setting.UDP, udpPort)}
	names := "UDP"
	if l.kind == alibaba.CLB {
		ports = append(ports, l.listen(setting.HTTP, httpPort))
		names += " and HTTP"
	}
	return names + " beside TCP", l.apply(ctx, l.syncAll, func(observed *model.Observed) error { return running(observed, ports...) })
}

func (l *lane) restrict(ctx context.Context) (string, error) {
	l.service.Spec.LoadBalancerSourceRanges = []string{firstRange, secondRange}
	means := "by a security group"
	if l.traits().FirewallOn == setting.Listener {
		means = "by an access control list"
	}
	return "two ranges, " + means, l.apply(ctx, l.syncAll, l.restricted)
}

// restricted expects a firewall in force that admits the Service's ranges and no others.
func (l *lane) restricted(observed *model.Observed) error {
	wanted := l.service.Spec.LoadBalancerSourceRanges
	if len(wanted) == 0 {
		return nil
	}
	if len(observed.Firewalls) != 1 {
		return fmt.Errorf("there are %d firewalls in place of one", len(observed.Firewalls))
	}
	firewall := observed.Firewalls[0]
	var admitted []string
	for _, rule := range firewall.Rules {
		if rule.Accept {
			admitted = append(admitted, rule.Source.String())
		}
	}
	if len(lists.Missing(wanted, admitted)) > 0 {
		return fmt.Errorf("%s admits %v in place of %v", firewall.ID, admitted, wanted)
	}
	for _, listener := range observed.Listeners {
		onListener := listener.Settings.IsOn(setting.ACLStatus) && slices.Contains(listener.Settings.List(setting.ACLID), firewall.ID)
		if !onListener && !slices.Contains(observed.Instance.Settings.List(setting.SecurityGroupIDs), firewall.ID) {
			return fmt.Errorf("%s does not guard %s", firewall.ID, listener.Port)
		}
	}
	return nil
}

func (l *lane) node() *v1.Node {
	return &v1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: l.backend.ID},
		Spec:       v1.NodeSpec{ProviderID: l.API.Region() + "." + l.backend.ID},
		Status:     v1.NodeStatus{Conditions: []v1.NodeCondition{{Type: v1.NodeReady, Status: v1.ConditionTrue}}},
	}
}

// withMembers expects a number of members behind each listener that forwards.
func withMembers(members int) func(*model.Observed) error {
	return func(observed *model.Observed) error {
		for _, listener := range observed.Listeners {
			group := observed.Group(listener.GroupID)
			if listener.RedirectTo == 0 && (group == nil || len(group.Members) != members) {
				return fmt.Errorf("the number of backends behind %s is not %d", listener.Port, members)
			}
		}
		return nil
	}
}

func (l *lane) addBackend(ctx context.Context) (string, error) {
	if err := l.mayRegister(); err != nil {
		return "", err
	}
	nodes := l.view.NodeCache.GetStore()
	if err := nodes.Add(l.node()); err != nil {
		return "", err
	}
	if err := l.apply(ctx, l.syncBackends, withMembers(1)); err != nil {
		return "", errors.Join(err, nodes.Delete(l.node()))
	}
	// Readiness gates rest on this call. Its verdict is of no interest, as nothing listens on the backend's ports.
	if err := await(ctx, func() error { return l.readHealth(ctx) }); err != nil {
		return "", fmt.Errorf("read the backend's health: %w", err)
	}
	return "registered behind each listener, and its health is read", nil
}

// readHealth expects the TCP listener, and any other that checks its backend, to report on it.
func (l *lane) readHealth(ctx context.Context) error {
	reports, err := l.driver().Health(ctx, l.observed.Instance.ID, l.observed.Listeners)
	if err != nil {
		return err
	}
	for _, listener := range l.observed.Listeners {
		path := model.Path{Listener: listener, Group: l.observed.Group(listener.GroupID)}
		if listener.RedirectTo != 0 || listener.Port != tcpListener && !path.Checks() {
			continue
		}
		report := reports[listener.Port]
		_, named := report.Of(path.Group.Members[0].Target)
		// An NLB names the group, but not a healthy member. Any member that it does name must be this one.
		omitted := report.OmitsHealthy && len(report.Members) == 0
		if !named && !omitted {
			return fmt.Errorf("the reply says nothing of the backend behind %s", listener.Port)
		}
	}
	return nil
}

func (l *lane) removeBackend(ctx context.Context) (string, error) {
	if l.backend == nil {
		return "", errNoBackend
	}
	if len(l.view.Nodes()) == 0 {
		return "", skip("it was not added")
	}
	if err := l.view.NodeCache.GetStore().Delete(l.node()); err != nil {
		return "", err
	}
	return "gone from behind each listener", l.apply(ctx, l.syncBackends, withMembers(0))
}

func (l *lane) addCertificate(ctx context.Context) (string, error) {
	if l.kind == alibaba.NLB {
		if err := l.open(ctx, certificateStore(l.API)); err != nil {
			return "", err
		}
	}
	secret, err := newSecret(l.owner.Namespace, l.Key)
	if err != nil {
		return "", err
	}
	if err := l.view.Secrets.GetStore().Add(secret); err != nil {
		return "", err
	}
	l.annotate(annotation.TLSSecret, secretName)
	ports := []model.Port{l.listen(l.traits().TLSProtocol, tlsPort)}
	message := "uploaded, and served on " + string(l.traits().TLSProtocol)
	if l.kind == alibaba.CLB {
		l.annotate(setting.ForwardPort, fmt.Sprintf("%d:%d", redirectPort, tlsPort))
		ports = append(ports, l.listen(setting.HTTP, redirectPort))
		message += ", with a redirect from HTTP"
	}
	return message, l.apply(ctx, l.syncAll, func(observed *model.Observed) error {
		if err := running(observed, ports...); err != nil {
			return err
		}
		served := observed.Listener(ports[0]).Settings[setting.CertID]
		if !slices.ContainsFunc(observed.Certificates, func(c model.Certificate) bool { return c.ID == served }) {
			return fmt.Errorf("the listener has the certificate %q, which is not the upload", served)
		}
		return l.restricted(observed)
	})
}

// scheduler is that of the TCP port, which one kind keeps on the listener and the other on the group. It is empty if the read lacks it.
func scheduler(observed *model.Observed) string {
	listener := observed.Listener(tcpListener)
	if listener == nil {
		return ""
	}
	settings := listener.Settings
	if group := observed.Group(listener.GroupID); group != nil {
		settings = settings.With(group.Settings)
	}
	return strings.ToLower(settings[setting.Scheduler])
}

func scheduledBy(wanted string) func(*model.Observed) error {
	return func(observed *model.Observed) error {
		if found := scheduler(observed); found != wanted {
			return fmt.Errorf("the scheduler is %q in place of %s", found, wanted)
		}
		return nil
	}
}

func (l *lane) edit(ctx context.Context) (string, error) {
	spec := &l.service.Spec
	l.annotate(setting.Scheduler, editedScheduler)
	l.annotate(annotation.DefaultWeight, "50")
	spec.Ports = slices.DeleteFunc(spec.Ports, func(port v1.ServicePort) bool { return port.Port == udpPort })
	added := l.listen(setting.TCP, addedPort)
	if len(spec.LoadBalancerSourceRanges) > 0 {
		spec.LoadBalancerSourceRanges = []string{firstRange, thirdRange}
	}
	return "new settings and ranges, one port added and one removed", l.apply(ctx, l.syncAll, func(observed *model.Observed) error {
		if observed.Listener(model.Port{Protocol: setting.UDP, Number: udpPort}) != nil {
			return errors.New("the port that was removed still has its listener")
		}
		return errors.Join(running(observed, added), scheduledBy(editedScheduler)(observed), l.restricted(observed))
	})
}

// repairDrift changes the scheduler behind the engine's back, as a person at the console would.
func (l *lane) repairDrift(ctx context.Context) (string, error) {
	wanted := l.service.Annotations[annotation.Of(setting.Scheduler)]
	if wanted == "" {
		return "", skip("it needs the edit to pass")
	}
	listener := *l.observed.Listener(tcpListener)
	update := op.Update{Settings: setting.Settings{setting.Scheduler: driftedScheduler}, Found: listener.Settings}
	var operation op.Op = &op.UpdateListener{Listener: listener, Update: update}
	if l.traits().Get(setting.Scheduler).Scope == setting.Group {
		operation = &op.UpdateGroup{Group: *l.observed.Group(listener.GroupID), Update: update}
	}
	if err := l.write(ctx, operation); err != nil {
		return "", fmt.Errorf("change the scheduler from outside: %w", err)
	}
	if err := l.timeReadLag(ctx, wanted, driftedScheduler); err != nil {
		return "", err
	}
	l.drift = nil
	if err := l.apply(ctx, l.syncAll, scheduledBy(wanted)); err != nil {
		return "", err
	}
	if len(l.drift) == 0 {
		return "", errors.New("the change was undone, but not reported as drift")
	}
	return "a scheduler that was changed from outside is found and put back", nil
}

// write has the driver carry out an operation of which the engine knows nothing.
func (l *lane) write(ctx context.Context, operation op.Op) error {
	_, err := l.driver().Apply(ctx, l.owner, *l.observed.Instance, operation)
	return err
}

// listed searches for the resources that the run has in the lane's sources.
func (l *lane) listed(ctx context.Context) (found []leftover, err error) {
	for _, source := range l.sources {
		assets, err := source.list(ctx)
		if err != nil {
			return nil, err
		}
		for _, asset := range assets {
			if source.runOf(asset) == l.RunID {
				found = append(found, leftover{Asset: asset, kind: l.kind})
			}
		}
	}
	return found, nil
}

// awaitListed waits until searches have shown all that the lane has made. Only then does it mean something that they no longer do.
func (l *lane) awaitListed(ctx context.Context) error {
	unseen := slices.DeleteFunc(l.Recorder.ledger().open, func(made leftover) bool {
		return made.kind != l.kind || l.Recorder.askedToDelete(made.ID)
	})
	return await(ctx, func() error {
		listed, err := l.listed(ctx)
		if err != nil {
			return err
		}
		for _, seen := range listed {
			unseen = slices.DeleteFunc(unseen, func(made leftover) bool { return made.key() == seen.key() })
		}
		if len(unseen) > 0 {
			return fmt.Errorf("the clean-up's search does not find the %s %s", unseen[0].Type, unseen[0].ID)
		}
		return nil
	})
}

func (l *lane) delete(ctx context.Context) (string, error) {
	// The deletion is tried in any case, as the engine may find what the search does not.
	unlisted := l.awaitListed(ctx)
	l.service.DeletionTimestamp = &metav1.Time{Time: time.Now()}
	if err := errors.Join(unlisted, l.settle(ctx, l.syncAll)); err != nil {
		return "", err
	}
	return "gone, with its groups, firewall and certificate", await(ctx, func() error {
		listed, err := l.listed(ctx)
		for _, asset := range listed {
			if !strings.HasSuffix(asset.Tags[model.OwnerTag], askerName) {
				return fmt.Errorf("the %s %s is still listed", asset.Type, asset.ID)
			}
		}
		return err
	})
}
