package clb

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/wire"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/driver"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// maxACLEntries is the most entries in one call or page.
const maxACLEntries = 50

// aclName is the name of the list that enforces an owner's source ranges, and the comment of its entries.
func aclName(owner model.Owner) string { return aclPrefix + owner.DefaultName }

const aclPrefix = "k8s-clb-"

// readPredecessors finds the lists that an earlier owner of the same name has left on a reused instance.
// It looks only while the present owner has no address yet.
func (d *Driver) readPredecessors(ctx context.Context, observed *model.Observed, query driver.Query) {
	if query.ReuseID == "" || query.Expected || slices.Contains(query.Settings, setting.ACLID) {
		return
	}
	var ids []string
	for _, listener := range observed.Listeners {
		if query.Owner.Owns(listener.Description) && listener.Settings.IsOn(setting.ACLStatus) {
			ids = lists.Union(ids, listener.Settings.List(setting.ACLID))
		}
	}
	for _, id := range ids {
		var reply acl
		// A list that cannot be read stays in force, as someone else's would.
		_ = d.read(ctx, describeACL, openapi.Params{"AclId": id}, &reply)
		if name, ours := strings.CutPrefix(reply.Name, aclPrefix); ours && name != query.Owner.DefaultName {
			observed.Instance.Predecessors = append(observed.Instance.Predecessors, name)
		}
	}
}

type acl struct {
	ID   string `json:"AclId"`
	Name string `json:"AclName"`
	Tags struct{ Tag []wire.Tag }
}

func (d *Driver) aclPage(ctx context.Context, filter openapi.Params, page int) ([]acl, error) {
	var reply struct {
		Acls struct {
			ACL []acl `json:"Acl"`
		}
	}
	filter["PageNumber"] = wire.Number(page)
	filter["PageSize"] = wire.Number(maxACLEntries)
	err := d.read(ctx, describeACLs, filter, &reply)
	return reply.Acls.ACL, err
}

// Firewalls implements driver.Driver.
func (d *Driver) Firewalls(ctx context.Context, owner model.Owner) ([]model.Firewall, error) {
	// Names are unique in a region, but the filter also matches parts of them.
	acls, err := d.aclPage(ctx, openapi.Params{"AclName": aclName(owner)}, 1)
	if err != nil {
		return nil, err
	}
	for _, acl := range acls {
		if acl.Name == aclName(owner) {
			rules, err := d.aclEntries(ctx, owner, acl.ID)
			if err != nil {
				return nil, err
			}
			return []model.Firewall{{ID: acl.ID, Rules: rules}}, nil
		}
	}
	return nil, nil
}

func (d *Driver) aclEntries(ctx context.Context, owner model.Owner, id string) ([]model.SourceRule, error) {
	var rules []model.SourceRule
	err := openapi.EachNumberedPage(describeACL, maxACLEntries, func(page int) (int, error) {
		var reply struct {
			Entries struct {
				Entry []struct {
					Source  string `json:"AclEntryIP"`
					Comment string `json:"AclEntryComment"`
				} `json:"AclEntry"`
			} `json:"AclEntrys"`
		}
		params := openapi.Params{"AclId": id, "Page": wire.Number(page), "PageSize": wire.Number(maxACLEntries)}
		if err := d.read(ctx, describeACL, params, &reply); err != nil {
			return 0, err
		}
		for _, entry := range reply.Entries.Entry {
			source, _ := netip.ParsePrefix(entry.Source) // What does not parse is reported by its text.
			foreign := entry.Comment != aclName(owner)
			rules = append(rules, model.SourceRule{ID: entry.Source, Source: source, Accept: true, Foreign: foreign})
		}
		return len(reply.Entries.Entry), nil
	})
	return rules, err
}

func (w writer) createACL(ctx context.Context, o *op.CreateFirewall) (op.Result, error) {
	params := openapi.Params{"AclName": aclName(w.owner), "AddressIPVersion": cmp.Or(o.IPVersion, "ipv4")}
	wire.WithTags(params, w.owner.Tags())
	var reply acl
	err := w.api.RPC(ctx, openapi.Call{Action: createACL}, wire.WithResourceGroup(params, o.ResourceGroupID), &reply)
	return op.Result{ID: reply.ID}, err
}

// deleteACL succeeds if the list is gone already. The deletion has no documented code for that, but the read has.
func (w writer) deleteACL(ctx context.Context, id string) error {
	err := w.set(ctx, deleteACL, openapi.Params{"AclId": id})
	if !openapi.HasCode(err, "InvalidParameter") {
		return wire.IgnoreNotFound(err)
	}
	readErr := w.read(ctx, describeACL, openapi.Params{"AclId": id}, nil)
	if openapi.IsGone(readErr) {
		return nil
	}
	return err
}

func (w writer) writeACLEntries(ctx context.Context, o *op.WriteSources) error {
	action := addACLEntries
	if o.Remove {
		action = removeACLEntries
	}
	type entry struct {
		Source  string `json:"entry"`
		Comment string `json:"comment"`
	}
	left := len(o.Rules)
	for rules := range slices.Chunk(o.Rules, maxACLEntries) {
		entries := make([]entry, len(rules))
		for i, rule := range rules {
			entries[i] = entry{Source: cmp.Or(rule.ID, rule.Source.String()), Comment: aclName(w.owner)}
		}
		text, _ := json.Marshal(entries) // Strings always encode.
		params := openapi.Params{"AclId": o.FirewallID, "AclEntrys": string(text)}
		err := w.api.RPC(ctx, openapi.Call{Action: action, Resource: o.FirewallID}, params, nil)
		if openapi.IsQuota(err) {
			return fmt.Errorf("the access control list has no room for %d more source ranges, as by default it holds %d entries: %w",
				left, model.AccessListQuota, err)
		}
		if err != nil {
			return err
		}
		left -= len(rules)
	}
	return nil
}
