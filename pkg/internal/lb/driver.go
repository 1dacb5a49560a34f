package lb

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
)

// Driver is one product's API: it reads the cloud into the model, and carries out a step.
type Driver interface {
	HealthReader
	// Read returns the instance with its listeners, and those groups that the query covers, without their members.
	Read(ctx context.Context, query Query) (*Observed, error)
	Members(ctx context.Context, group Group) ([]Member, error)
	Firewalls(ctx context.Context, owner Owner) ([]Firewall, error)
	Certificates(ctx context.Context, owner Owner) ([]Certificate, error)
	// Apply returns once the step has taken effect. A step that deletes what is gone already succeeds.
	Apply(ctx context.Context, owner Owner, instance Instance, step Step) (Applied, error)
}

// Query says what to read.
type Query struct {
	Owner Owner
	// ReuseID names the instance. Otherwise it is looked up by owner, starting with Hint.
	ReuseID, Hint string
	// Expected says that the instance did exist, so a miss must be certain.
	Expected     bool
	SharedGroups []string
	// Settings lists what is managed, as some settings take a call of their own to read.
	Settings  []setting.Key
	PublicIPs bool
	// FirewallOwners asks for that field of the instance.
	FirewallOwners bool
}

// Applied is what a step made.
type Applied struct {
	ID       string
	Instance *Instance
}

// ErrJobFailed marks a write that the cloud accepted, and then gave up on.
var ErrJobFailed = errors.New("failed; the cloud gives no reason")

// ErrUnsettled marks a write that the cloud accepted, but whose job was not seen to succeed.
var ErrUnsettled = errors.New("the change was accepted but not seen to complete")

// Traits are the differences between the kinds that the engine must know.
type Traits struct {
	*annotation.Parser
	Kind alibaba.Kind
	// Names are made of fields joined by Separator, and hold the protocol if NamesProtocol.
	Separator     string
	NamesProtocol bool
	// MaxNameLength and MaxDescriptionLength are the documented limits on a group's name and a member's description.
	MaxNameLength, MaxDescriptionLength int
	// BackendQuota is the documented limit on the members of one instance. An account may have a higher one.
	BackendQuota int
	// BatchSize is the most members in one call.
	BatchSize int
	// StandaloneGroups carry tags and outlive the instance. Other groups belong to
	// the instance, and take their first members in the create call.
	StandaloneGroups bool
	// CreatedStopped listeners need a start call.
	CreatedStopped bool
	// FirewallOn is where source ranges are attached: setting.Listener or setting.Instance.
	FirewallOn setting.Scope
	// TagsReuse says that a reused instance gets a tag.
	TagsReuse bool
	// BindsAddress says that an elastic IP is bound to a private instance after its creation, not given in it.
	BindsAddress bool
	// Verifies says that the driver checks a listener's certificates before each use, not only before a listener is replaced.
	Verifies bool
	// TLSProtocol is the protocol of listeners that end TLS.
	TLSProtocol setting.Protocol
}

// Owner is a Service as cloud resources name it.
type Owner struct {
	Namespace, Service, ClusterID string
	// DefaultName is made from the UID. It is the default name of the instance, and the value of the owner tag.
	DefaultName string
}

// Tags are the two tags of everything that we create.
func (o Owner) Tags() map[string]string {
	return map[string]string{model.OwnerTag: o.DefaultName, model.ClusterTag: o.ClusterID}
}

// CertificatePrefix starts the name of every certificate that we upload for the Service.
func (o Owner) CertificatePrefix() string { return "k8s-" + o.DefaultName + "-" }

// Finder is a product's three ways to find an instance.
type Finder struct {
	ByID func(ctx context.Context, id string) (*Instance, error)
	// ByTag and ByName may return more than was asked for.
	ByTag, ByName func(ctx context.Context, value string) ([]*Instance, error)
}

// Find looks an instance up by id, then by owner tag, then by default name. It returns nil if there is none.
func (f Finder) Find(ctx context.Context, query Query) (*Instance, error) {
	if query.ReuseID != "" {
		return f.ByID(ctx, query.ReuseID)
	}
	name := query.Owner.DefaultName
	tagged := func(i *Instance) bool { return i.Tags[model.OwnerTag] == name }
	named := func(i *Instance) bool {
		return i.Tags[model.OwnerTag] == "" && i.Settings[setting.Name] == name
	}
	var hinted *Instance
	if query.Hint != "" {
		var err error
		if hinted, err = f.ByID(ctx, query.Hint); err != nil {
			return nil, err
		}
		if hinted != nil && (tagged(hinted) || named(hinted)) {
			return hinted, nil
		}
	}
	for _, way := range []struct {
		list    func(context.Context, string) ([]*Instance, error)
		matches func(*Instance) bool
	}{{f.ByTag, tagged}, {f.ByName, named}} {
		listed, err := way.list(ctx, name)
		if err != nil {
			return nil, err
		}
		switch found := slices.DeleteFunc(slices.Clone(listed), func(i *Instance) bool { return !way.matches(i) }); len(found) {
		case 0:
		case 1:
			return found[0], nil
		default:
			return nil, fmt.Errorf("the instances %s and %s both seem to belong to this Service; delete the one that is not in use", found[0].ID, found[1].ID)
		}
	}
	// Its owner tag may have been removed from outside. The engine asks its listeners for proof.
	if hinted != nil && hinted.Tags[model.OwnerTag] == "" && hinted.Tags[model.ClusterTag] == query.Owner.ClusterID {
		return hinted, nil
	}
	return nil, nil
}

// ProtectionReason is the reason that the console shows for an instance's edit protection.
const ProtectionReason = "managed.by.ack"

// ByID indexes instances.
func ByID(instances []*Instance) map[string]*Instance {
	byID := make(map[string]*Instance, len(instances))
	for _, instance := range instances {
		byID[instance.ID] = instance
	}
	return byID
}
