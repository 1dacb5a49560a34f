package move

import (
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/reconcile"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

// comparison holds the old balancer, as the cloud has it, against what a Service asks of the new one.
type comparison struct {
	services.Succession
	table    *annotation.Table
	from, to services.Product
	// service has all that was proposed in earlier rounds, and reading is its annotations for the new kind.
	service *v1.Service
	reading annotation.Reading

	// proposed has the values for the new kind alone.
	proposed                          map[annotation.Subject]string
	carried, lost, dormant, different notes
}

// settle proposes annotations until there are no more. One can bring out the need for another, as a TLS port does for a certificate.
// It ends because nothing is proposed twice.
func settle(bare *v1.Service, succession services.Succession, to alibaba.Kind, reconciler *reconcile.Reconciler) *comparison {
	products := services.Products(0)
	c := &comparison{Succession: succession, table: annotation.NewTable(),
		from: products[to.Other()], to: products[to], proposed: map[annotation.Subject]string{}, dormant: notes{}}
	// Each of these relies on those before it having nothing left to propose.
	stages := []func(){c.compareProtocols, c.compareValues, c.compareInstance, c.compareListeners, c.compareSettings}
	for count := -1; count != len(c.proposed); {
		count = len(c.proposed)
		c.service = annotated(bare, c.annotations())
		c.reading = c.to.Annotations.Read(c.service.Annotations, true)
		c.New = reconciler.Desired(to, c.service)
		c.carried, c.lost, c.different = notes{}, notes{}, notes{}
		for i := 0; i < len(stages) && count == len(c.proposed); i++ {
			stages[i]()
		}
	}
	return c
}

// propose leaves alone what the user has stated for the new kind. The port is 0 for the whole Service.
func (c *comparison) propose(key setting.Key, port int32, value string) {
	subject := annotation.Subject{Key: key, Port: port}
	stated := c.reading.States(key, port) && !placeholder.MatchString(c.reading.Annotations[subject.String()])
	if _, proposed := c.proposed[subject]; !proposed && !stated {
		c.proposed[subject] = value
	}
}

// proposeForPorts takes one annotation if all ports that have the setting need the same value, and else one for each.
func (c *comparison) proposeForPorts(key setting.Key, values map[int32]string) {
	distinct := lists.Union(slices.Collect(maps.Values(values)))
	uneven := slices.ContainsFunc(c.New.Listeners, func(l model.WantedListener) bool {
		_, needed := values[l.Serves.Number]
		_, ownValue := c.reading.Annotations[annotation.OfPort(l.Serves.Number, key)]
		return c.to.Get(key).AppliesTo(l.Port.Protocol) && (!needed || ownValue)
	})
	if len(distinct) == 1 && !uneven {
		c.propose(key, 0, distinct[0])
		return
	}
	for port, value := range values {
		c.propose(key, port, value)
	}
}

func (c *comparison) annotations() []Annotation {
	var annotations []Annotation
	for _, subject := range slices.SortedFunc(maps.Keys(c.proposed), annotation.Subject.Compare) {
		value := c.proposed[subject]
		annotations = append(annotations,
			Annotation{Key: annotation.OfKind(c.to.Kind, subject), Value: value, Placeholder: placeholder.MatchString(value)})
	}
	return annotations
}

// own is the annotation that states a key for the new balancer alone.
func (c *comparison) own(key setting.Key) string {
	return annotation.OfKind(c.to.Kind, annotation.Subject{Key: key})
}

// pair is a listener of the old balancer, and the one that is to take its place.
type pair struct {
	// front is what the cloud holds for the listener that old asks for.
	front     model.Listener
	old, next model.WantedListener
}

func (p pair) port() int32 { return p.old.Serves.Number }

func (c *comparison) pairs() []pair {
	var pairs []pair
	for _, old := range c.Old.Listeners {
		i := slices.IndexFunc(c.New.Listeners, func(l model.WantedListener) bool { return l.Serves == old.Serves })
		if i < 0 {
			continue // That is an obstacle.
		}
		for _, front := range c.Fronts(old) {
			pairs = append(pairs, pair{front, old, c.New.Listeners[i]})
		}
	}
	return pairs
}

type notes []Note

// add joins the notes that differ only in their port. That is empty for a note about the whole balancer.
func (n *notes) add(subject setting.Key, port, format string, args ...any) {
	note := Note{Subject: string(subject), Text: fmt.Sprintf(format, args...)}
	i := slices.IndexFunc(*n, func(other Note) bool { return other.Subject == note.Subject && other.Text == note.Text })
	if i < 0 {
		i = len(*n)
		*n = append(*n, note)
	}
	if known := &(*n)[i]; port != "" && !slices.Contains(known.Ports, port) {
		known.Ports = append(known.Ports, port)
	}
}
