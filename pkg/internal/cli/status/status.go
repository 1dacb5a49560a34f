// Package status reads the balancer of a Service or a Gateway as it is now, with the verdicts of its health checks.
package status

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/manifest"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/preview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/workload"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/kubeview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/standin"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/reconcile"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/serving"
)

// Service is a Service and its balancer, or a Gateway, whose name is gateway/<name>. The JSON form of these types is a promise to users.
type Service struct {
	Namespace      string       `json:"namespace"`
	Name           string       `json:"name"`
	Kind           alibaba.Kind `json:"kind"`
	LoadBalancerID string       `json:"loadBalancerID,omitempty"`
	Address        string       `json:"address,omitempty"`
	// Role and Move are set while the Service moves. It then appears once for each balancer, and the rest is about that one.
	Role preview.Role  `json:"role,omitempty"`
	Move *preview.Move `json:"move,omitempty"`
	Inventory
	// Serving is what the controller would now make of its condition of that name.
	Serving metav1.ConditionStatus `json:"serving"`
	// Healthy says that every port serves, that each listener runs,
	// no backend that should serve fails its checks, and no problem is an error.
	Healthy   bool              `json:"healthy"`
	Listeners []Listener        `json:"listeners"`
	Problems  []preview.Problem `json:"problems"`
	// Error is why the balancer could not be read.
	Error string `json:"error,omitempty"`

	// spare is set for a balancer of a move that no client relies on: it has never been published, or is retired.
	spare bool
}

// NeedsAttention reports whether the balancer is not healthy. A spare one is not expected to be, so only its errors count.
func (s Service) NeedsAttention() bool { return !s.Healthy && (!s.spare || s.failing()) }

// State is that of a listener.
type State string

// The states. A missing listener is one that the Service asks for.
const (
	Running State = "running"
	Stopped State = "stopped"
	Missing State = "missing"
)

// Listener is a port of the balancer.
type Listener struct {
	Port          int32            `json:"port"`
	EndPort       int32            `json:"endPort,omitempty"`
	Protocol      setting.Protocol `json:"protocol"`
	State         State            `json:"state"`
	RedirectTo    int32            `json:"redirectTo,omitempty"`
	ServerGroupID string           `json:"serverGroupID,omitempty"`
	// Probe says what the health check tries. It is empty if there is none.
	Probe    string    `json:"probe,omitempty"`
	Backends []Backend `json:"backends"`
	// The rest is for a Gateway's. Route is the kind, namespace and name of the route that gets the traffic.
	Name    string   `json:"name,omitempty"`
	Route   string   `json:"route,omitempty"`
	Targets []Target `json:"targets,omitempty"`
}

// Health is a listener's verdict on a backend.
type Health string

// The verdicts. Unchecked means that checks are off, or have no verdict yet.
const (
	Healthy   Health = "healthy"
	Unhealthy Health = "unhealthy"
	Unchecked Health = "unchecked"
)

// Backend is a member of a listener's group.
type Backend struct {
	// Name is that of the Node or Pod, if the Service still asks for it.
	Name    string `json:"name,omitempty"`
	Address string `json:"address"`
	Weight  int    `json:"weight"`
	Health  Health `json:"health"`
	Reason  string `json:"reason,omitempty"`

	member model.Target
}

func (l Listener) String() string {
	return model.Port{Protocol: l.Protocol, Number: l.Port, End: l.EndPort}.String()
}

func newListener(port model.Port, state State) Listener {
	return Listener{Port: port.Number, EndPort: port.End, Protocol: port.Protocol, State: state, Backends: []Backend{}}
}

// Summary counts the backends by their health.
func (l Listener) Summary() string {
	if l.RedirectTo != 0 {
		return fmt.Sprintf("redirects to %d", l.RedirectTo)
	}
	var parts []string
	for _, health := range []Health{Healthy, Unhealthy, Unchecked} {
		count := len(lists.Only(l.Backends, func(b Backend) bool { return b.Health == health }))
		if count > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", count, health))
		}
	}
	return cmp.Or(strings.Join(parts, ", "), "none")
}

func (l Listener) serves() bool {
	weighted := lists.Without(l.Backends, func(b Backend) bool { return b.Weight == 0 })
	failing := slices.ContainsFunc(weighted, func(b Backend) bool { return b.Health == Unhealthy })
	return l.State == Running && (l.RedirectTo != 0 || len(weighted) > 0 && !failing)
}

// Reader reads Services of one view. It is safe for concurrent use.
type Reader struct {
	reconciler *reconcile.Reconciler
	view       *kubeview.View
	// pods lists the pods of a namespace, when a cause first needs them.
	pods map[string]func() ([]*v1.Pod, error)
}

// NewReader returns a Reader that works until the context ends.
func NewReader(ctx context.Context, reconciler *reconcile.Reconciler, view *kubeview.View) *Reader {
	r := &Reader{reconciler: reconciler, view: view, pods: map[string]func() ([]*v1.Pod, error){}}
	for _, service := range view.AllServices() {
		r.pods[service.Namespace] = sync.OnceValues(func() ([]*v1.Pod, error) {
			return workload.ListPods(ctx, view.Client, service.Namespace)
		})
	}
	return r
}

// Read reads the balancer of one Service or Gateway afresh, or both while a Service moves.
func (r *Reader) Read(ctx context.Context, service manifest.Stored) []Service {
	balancers := r.readAll(ctx, service.Service)
	for i := 0; standin.Is(service.Service) && i < len(balancers); i++ {
		balancers[i].finishGateway(service.Service, service.Remarks)
	}
	return balancers
}

func (r *Reader) readAll(ctx context.Context, service *v1.Service) []Service {
	reports, err := r.reconciler.Preview(ctx, service)
	if err != nil {
		s := stored(service, r.reconciler.Select(service).Of(preview.KindOf(r.reconciler, service)))
		s.Error = err.Error()
		return []Service{s}
	}
	var balancers []Service
	for i, report := range reports {
		if role := preview.RoleOf(reports, report); role != "" || i == len(reports)-1 {
			s := r.read(ctx, service, report)
			s.Role = role
			balancers = append(balancers, s)
		}
	}
	return balancers
}

// stored is what a Service itself says of one balancer.
func stored(service *v1.Service, balancer services.Assignment) Service {
	view := balancer.Side.View(service)
	move, moving := applied.ReadMove(service)
	return Service{Namespace: service.Namespace, Name: service.Name, Kind: balancer.Kind, Address: preview.AddressOf(view),
		Move: preview.MoveOf(service), Inventory: emptyInventory(), Serving: metav1.ConditionUnknown, Listeners: []Listener{},
		Problems: reported(view), spare: balancer.Retired || balancer.Side == applied.New && (!moving || move.Unpublished)}
}

func (r *Reader) read(ctx context.Context, service *v1.Service, report *reconcile.Balancer) Service {
	s := stored(service, report.Assignment)
	engine := r.reconciler.Engine(report.Kind)
	if instance := report.Result.Observed.Instance; instance != nil {
		s.LoadBalancerID = instance.ID
		s.Address = cmp.Or(s.Address, instance.Address, instance.Hostname)
		s.Inventory = inventoryOf(instance, report.Desired.Reused())
	}
	if waiting := s.waitsFor(report); waiting != "" {
		message := waiting + "; if that lasts, check that the controller runs"
		s.Problems = append(s.Problems, preview.Problem{Severity: preview.Warning, Reason: pending, Message: message})
	}
	facts := serving.Facts{Service: report.Service, Slices: r.view.SlicesOf(service),
		Desired: report.Desired, Observed: report.Result.Observed, Traits: engine.Traits()}
	health := s.readListeners(ctx, engine, report)
	if s.Error != "" || report.Role == services.Leaving {
		return s
	}
	verdict := serving.Judge(facts, health)
	s.Serving = verdict.Condition().Status
	causes := inquiry{facts, r.pods[service.Namespace]}.causes
	if standin.Is(service) {
		routing := r.view.Routing(service)
		s.addRoutes(routing)
		causes = routeInquiry{routing, r.pods}.causes
	}
	// Without an instance, the problems so far say why there is none.
	if s.LoadBalancerID != "" {
		s.Problems = append(causes(verdict), s.Problems...)
	}
	allServe := len(lists.Without(s.Listeners, Listener.serves)) == 0
	s.Healthy = s.Serving == metav1.ConditionTrue && allServe && !s.failing()
	return s
}

func (s *Service) failing() bool {
	return slices.ContainsFunc(s.Problems, func(p preview.Problem) bool { return p.Severity == preview.Error })
}

// pending is the reason of what no condition can tell, since it takes a running controller to write one.
const pending problem.Reason = "Pending"

func (s *Service) waitsFor(report *reconcile.Balancer) string {
	switch {
	case report.Desired.Paused || s.failing():
		return ""
	case report.Role == services.Leaving:
		return "the Service waits for the controller to delete or release its balancer"
	case s.LoadBalancerID == "" && s.Address == "":
		return "the Service waits for the controller to give it a balancer"
	}
	return ""
}

// readListeners returns the verdicts of their health checks.
func (s *Service) readListeners(ctx context.Context, engine *engine.Engine, report *reconcile.Balancer) serving.Health {
	d, observed := report.Desired, report.Result.Observed
	// A reused instance has other people's listeners too.
	listeners := lists.Only(observed.Listeners, func(l model.Listener) bool {
		group := observed.Group(l.GroupID)
		leadsToUs := group != nil && (d.Owner.OwnsGroup(*group) || slices.Contains(d.SharedGroups(), group.ID) ||
			slices.ContainsFunc(group.Members, d.Owner.OwnsMember))
		return d.ReuseID == "" || d.Owner.Owns(l.Description) || leadsToUs
	})
	var verdicts serving.Health
	if len(listeners) > 0 {
		var err error
		if verdicts, err = engine.Driver().Health(ctx, s.LoadBalancerID, listeners); err != nil {
			s.Error = "read the health checks: " + err.Error()
		}
	}
	for _, found := range listeners {
		listener := newListener(found.Port, Running)
		listener.RedirectTo = found.RedirectTo
		listener.ServerGroupID = found.GroupID
		if found.Stopped {
			listener.State = Stopped
		}
		if group := observed.Group(found.GroupID); group != nil {
			path := model.Path{Listener: found, Group: group}
			listener.Backends = backends(d, path, verdicts[found.Port])
			if path.Checks() && found.RedirectTo == 0 {
				listener.Probe = path.Probe()
			}
		}
		s.Listeners = append(s.Listeners, listener)
	}
	for _, wanted := range d.Listeners {
		exists := slices.ContainsFunc(listeners, func(l model.Listener) bool { return l.Port == wanted.Port })
		if d.OwnsListeners && report.Role != services.Leaving && !exists {
			s.Listeners = append(s.Listeners, newListener(wanted.Port, Missing))
		}
	}
	s.sortListeners()
	return verdicts
}

func (s *Service) sortListeners() {
	slices.SortFunc(s.Listeners, func(a, b Listener) int {
		return cmp.Or(cmp.Compare(a.Port, b.Port), cmp.Compare(a.Protocol, b.Protocol))
	})
}

func backends(d *services.State, path model.Path, verdicts model.ListenerHealth) []Backend {
	names := map[model.Target]string{}
	for _, group := range d.Sets {
		for _, wanted := range group.Backends {
			names[withoutInterface(wanted.Target(path.Group.ByAddress()))] = wanted.Name
		}
	}
	list := make([]Backend, len(path.Group.Members))
	for i, member := range path.Group.Members {
		list[i] = Backend{Name: names[withoutInterface(member.Target)], Address: member.String(), Weight: member.Weight,
			Health: Unchecked, member: member.Target}
		verdict, listed := verdicts.Of(member.Target)
		switch {
		case !path.Checks() || verdicts.ChecksOff:
		case verdict.State == model.Unhealthy:
			list[i].Health, list[i].Reason = Unhealthy, verdict.Reason
		case verdict.State == model.Healthy || !listed && verdicts.OmitsHealthy:
			list[i].Health = Healthy
		}
	}
	slices.SortFunc(list, func(a, b Backend) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Address, b.Address)) })
	return list
}

// withoutInterface knows a pod by its address, as only the engine looks up the interfaces of those that are wanted.
func withoutInterface(target model.Target) model.Target {
	if target.Type == model.InterfaceMember {
		target.ID = ""
	}
	return target
}
