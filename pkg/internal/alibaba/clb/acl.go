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

// readPredecessors finds, for an owner without an address, the lists that an earlier one of its name has left on a reused instance.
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
		var reply struct {
			Name string `json:"AclName"`
		}
		// A list that cannot be read stays in force, as someone else's would.
		_ = d.read(ctx, describeACL, openapi.Params{"AclId": id}, &reply)
		if name, ours := strings.CutPrefix(reply.Name, aclPrefix); ours && name != query.Owner.DefaultName {
			observed.Instance.Predecessors = append(observed.Instance.Predecessors, name)
		}
	}
}

// Firewalls implements driver.Driver.
func (d *Driver) Firewalls(ctx context.Context, owner model.Owner) ([]model.Firewall, error) {
	var reply struct {
		Acls struct {
			ACL []struct {
				ID   string `json:"AclId"`
				Name string `json:"AclName"`
			} `json:"Acl"`
		}
	}
	// Names are unique in a region, but the filter also matches parts of them.
	if err := d.read(ctx, describeACLs, openapi.Params{"AclName": aclName(owner), "PageNumber": "1", "PageSize": wire.Number(maxACLEntries)}, &reply); err != nil {
		return nil, err
	}
	for _, acl := range reply.Acls.ACL {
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
		if err := d.read(ctx, describeACL, openapi.Params{"AclId": id, "Page": wire.Number(page), "PageSize": wire.Number(maxACLEntries)}, &reply); err != nil {
			return 0, err
		}
		for _, entry := range reply.Entries.Entry {
			source, _ := netip.ParsePrefix(entry.Source) // What does not parse is reported by its text.
			rules = append(rules, model.SourceRule{ID: entry.Source, Source: source, Accept: true, Foreign: entry.Comment != aclName(owner)})
		}
		return len(reply.Entries.Entry), nil
	})
	return rules, err
}

func (w writer) createACL(ctx context.Context, step *op.CreateFirewall) (op.Result, error) {
	params := wire.WithTags(openapi.Params{"AclName": aclName(w.owner), "AddressIPVersion": cmp.Or(step.IPVersion, "ipv4")}, w.owner.Tags())
	var reply struct {
		ID string `json:"AclId"`
	}
	err := w.api.RPC(ctx, openapi.Call{Action: createACL}, wire.WithResourceGroup(params, step.ResourceGroupID), &reply)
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

func (w writer) writeACLEntries(ctx context.Context, step *op.WriteSources) error {
	action := addACLEntries
	if step.Remove {
		action = removeACLEntries
	}
	type entry struct {
		Source  string `json:"entry"`
		Comment string `json:"comment"`
	}
	left := len(step.Rules)
	for rules := range slices.Chunk(step.Rules, maxACLEntries) {
		entries := make([]entry, len(rules))
		for i, rule := range rules {
			entries[i] = entry{Source: cmp.Or(rule.ID, rule.Source.String()), Comment: aclName(w.owner)}
		}
		text, _ := json.Marshal(entries) // Strings always encode.
		params := openapi.Params{"AclId": step.FirewallID, "AclEntrys": string(text)}
		err := w.api.RPC(ctx, openapi.Call{Action: action, Resource: step.FirewallID}, params, nil)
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
