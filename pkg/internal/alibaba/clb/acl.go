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
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/lb"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// maxACLEntries is the most entries in one call or page.
const maxACLEntries = 50

// aclName is the name of the list that enforces a Service's source ranges, and the comment of its entries.
func aclName(owner lb.Owner) string { return aclPrefix + owner.DefaultName }

const aclPrefix = "k8s-clb-"

// readPredecessors finds, for a Service without an address, the lists that an earlier one of its name has left on a reused instance.
func (d *Driver) readPredecessors(ctx context.Context, observed *lb.Observed, query lb.Query) {
	if query.ReuseID == "" || query.Expected || slices.Contains(query.Settings, setting.ACLID) {
		return
	}
	var ids []string
	for _, listener := range observed.Listeners {
		if d.traits.Mine(query.Owner, listener.Description) && listener.Settings.IsOn(setting.ACLStatus) {
			ids = lb.Union(ids, listener.Settings.List(setting.ACLID))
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

// Firewalls implements lb.Driver.
func (d *Driver) Firewalls(ctx context.Context, owner lb.Owner) ([]lb.Firewall, error) {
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
			return []lb.Firewall{{ID: acl.ID, Rules: rules}}, nil
		}
	}
	return nil, nil
}

func (d *Driver) aclEntries(ctx context.Context, owner lb.Owner, id string) ([]lb.SourceRule, error) {
	var rules []lb.SourceRule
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
			rules = append(rules, lb.SourceRule{ID: entry.Source, Source: source, Accept: true, Foreign: entry.Comment != aclName(owner)})
		}
		return len(reply.Entries.Entry), nil
	})
	return rules, err
}

func (w writer) createACL(ctx context.Context, step lb.Step) (lb.Applied, error) {
	params := wire.WithTags(openapi.Params{"AclName": aclName(w.owner), "AddressIPVersion": cmp.Or(step.Wanted[setting.IPVersion], "ipv4")}, w.owner.Tags())
	var reply struct {
		ID string `json:"AclId"`
	}
	err := w.api.RPC(ctx, openapi.Call{Action: createACL}, wire.WithResourceGroup(params, step.Wanted), &reply)
	return lb.Applied{ID: reply.ID}, err
}

func (w writer) writeACLEntries(ctx context.Context, step lb.Step) error {
	action := addACLEntries
	if step.Op == lb.RemoveSources {
		action = removeACLEntries
	}
	type entry struct {
		Source  string `json:"entry"`
		Comment string `json:"comment"`
	}
	left := len(step.Sources)
	for rules := range slices.Chunk(step.Sources, maxACLEntries) {
		entries := make([]entry, len(rules))
		for i, rule := range rules {
			entries[i] = entry{Source: cmp.Or(rule.ID, rule.Source.String()), Comment: aclName(w.owner)}
		}
		text, _ := json.Marshal(entries) // Strings always encode.
		params := openapi.Params{"AclId": step.ID, "AclEntrys": string(text)}
		err := w.api.RPC(ctx, openapi.Call{Action: action, Resource: step.ID}, params, nil)
		if openapi.IsQuota(err) {
			return fmt.Errorf("the access control list has no room for %d more source ranges, as by default it holds %d entries: %w",
				left, lb.AccessListQuota, err)
		}
		if err != nil {
			return err
		}
		left -= len(rules)
	}
	return nil
}
