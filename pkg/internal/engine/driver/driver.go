// Package driver says what the engine asks of a product's API, and has what the drivers share.
package driver

import (
	"context"
	"errors"
	"net/netip"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// Driver is one product's API: it reads the cloud into the model, and carries out an operation.
type Driver interface {
	// Health reads what the listeners of an instance make of their members. A listener of which nothing is known is left out.
	Health(ctx context.Context, instanceID string, listeners []model.Listener) (map[model.Port]model.ListenerHealth, error)
	// Read returns the instance with its listeners, and those groups that the query covers, without their members.
	Read(ctx context.Context, query Query) (*model.Observed, error)
	Members(ctx context.Context, group model.Group) ([]model.Member, error)
	Firewalls(ctx context.Context, owner model.Owner) ([]model.Firewall, error)
	Certificates(ctx context.Context, owner model.Owner) ([]model.Certificate, error)
	// Reserve waits until the cloud can take a write of members, whoever those are. The next such write
	// under the returned context is sent at once. release must follow.
	Reserve(ctx context.Context, instance model.Instance, write *op.WriteMembers) (reserved context.Context, release func(), err error)
	// Apply returns once the operation has taken effect. One that deletes what is gone already succeeds.
	Apply(ctx context.Context, owner model.Owner, instance model.Instance, operation op.Op) (op.Result, error)
}

// Query says what to read.
type Query struct {
	Owner model.Owner
	// ReuseID names the instance. Otherwise it is looked up by owner, starting with LastID.
	ReuseID, LastID string
	// ID takes the place of all that. It asks for an instance whoever owns it, with the groups of all its listeners.
	ID string
	// Formers are the default names of other owners whose groups are read too.
	Formers []string
	// Expected says that the instance did exist, so a miss must be certain.
	Expected     bool
	SharedGroups []string
	// Settings lists what is managed, as some settings take a call of their own to read.
	Settings  []setting.Key
	PublicIPs bool
	// FirewallOwners asks for that field of the instance.
	FirewallOwners bool
	// SettledGroups is how many groups the owner has if nothing has changed. It is 0 if something is known to have.
	SettledGroups int
}

// ErrJobFailed marks a write that the cloud accepted, and then gave up on.
var ErrJobFailed = errors.New("failed; the cloud gives no reason")

// ErrUnsettled marks a write that the cloud accepted, but whose job was not seen to succeed.
var ErrUnsettled = errors.New("the change was accepted but not seen to complete")

// ProtectionReason is the reason that the console shows for an instance's edit protection.
const ProtectionReason = "managed.by.ack"

// TokenMismatch is the refusal of a creation with a code that may mean that its token was used with other parameters.
// It hides the code from callers, so that they neither blame the user nor try another token.
type TokenMismatch struct{ Refusal error }

func (m TokenMismatch) Error() string {
	return "an earlier attempt with other vSwitches may have made an instance that lists do not show yet: " + m.Refusal.Error()
}

// Network is what the engine needs to know of the VPC.
type Network interface {
	// InterfacesByAddress returns the ids of the network interfaces that hold the addresses. With an error, it may return some.
	InterfacesByAddress(ctx context.Context, addresses []netip.Addr) (map[netip.Addr]string, error)
	// InterfacesAtHand is the same, but leaves out the addresses that only a long search could find. A later call finds them.
	InterfacesAtHand(ctx context.Context, addresses []netip.Addr) (map[netip.Addr]string, error)
	// InPrefix reports, without a call, whether a lookup has found an address in a prefix of an interface.
	InPrefix(address netip.Addr) bool
	CIDRs(ctx context.Context) ([]netip.Prefix, error)
	ElasticIP(ctx context.Context, address string) (model.ElasticIP, bool, error)
}

// MayHaveApplied reports whether an operation that failed may have changed the cloud all the same.
func MayHaveApplied(err error) bool {
	return openapi.OutcomeUnknown(err) || errors.Is(err, ErrUnsettled)
}

type idleKey struct{}

// OnIdle returns a context under which a driver calls idle whenever it only waits for a job of the cloud.
func OnIdle(ctx context.Context, idle func()) context.Context {
	return context.WithValue(ctx, idleKey{}, idle)
}

// Idle is how a driver says so.
func Idle(ctx context.Context) {
	if idle, ok := ctx.Value(idleKey{}).(func()); ok {
		idle()
	}
}
