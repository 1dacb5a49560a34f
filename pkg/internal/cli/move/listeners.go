package move

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
)

// This file compares the protocols, restrictions and certificates of listeners, which each kind names in its own way.

const cipherPolicy setting.Key = "tls-cipher-policy"

// compareProtocols gives each port the nearest protocol that the new kind has.
func (c *comparison) compareProtocols() {
	var all, special []string
	changes := false
	for _, old := range c.Old.Listeners {
		front := c.Fronts(old)[0].Protocol
		protocol := front.Transport()
		if front.EndsTLS() {
			protocol = c.to.TLSProtocol
		}
		entry := fmt.Sprintf("%s:%d", strings.ToLower(string(protocol)), old.Serves.Number)
		all = append(all, entry)
		if front != old.Serves.Protocol {
			special = append(special, entry)
		}
		changes = changes || protocol != front
	}
	if len(special) == 0 {
		special = all
	}
	unreadable := c.Old.Values.Has(annotation.ProtocolPort) && !c.New.Values.Has(annotation.ProtocolPort)
	if changes || unreadable {
		c.propose(annotation.ProtocolPort, 0, strings.Join(special, ","))
	}
}

func (c *comparison) compareListeners() {
	wanted := map[setting.Key]map[int32]string{}
	for _, p := range c.pairs() {
		c.noteProtocol(p)
		for key, value := range c.access(p).With(c.certificates(p)) {
			if wanted[key] == nil {
				wanted[key] = map[int32]string{}
			}
			wanted[key][p.port()] = value
		}
	}
	for key, values := range wanted {
		if row, _ := c.table.Row(key); row.PerPort() {
			c.proposeForPorts(key, values)
			continue
		}
		for _, value := range values {
			c.propose(key, 0, value)
		}
	}
}

func (c *comparison) noteProtocol(p pair) {
	old, next, port := p.front.Protocol, p.next.Port.Protocol, p.front.String()
	switch {
	case p.front.Port == p.next.Port:
		c.carried.add("listeners", port, "keep their port and protocol")
	case old == setting.HTTP || old == setting.HTTPS:
		c.lost.add("HTTP listeners", port, "the %s passes connections on without reading them: it adds no X-Forwarded-For or other header, "+
			"sets no cookie, applies no forwarding rule and balances no single requests; %s can tell backends the client's address",
			c.to.Kind, c.own(setting.ProxyProtocol))
	case next == setting.HTTP || next == setting.HTTPS:
		c.different.add("listeners", port, "become %s, so clients and backends must speak HTTP", next)
	default:
		c.different.add("listeners", port, "become %s", p.next.Port)
	}
}

// access returns the settings that restrict a port on the new kind, if the old one is restricted and the new one is not yet.
func (c *comparison) access(p pair) setting.Settings {
	guards := c.Guards(p.front)
	if len(guards) == 0 {
		return nil
	}
	if c.to.Kind == alibaba.NLB {
		verb := "admits"
		if p.front.Settings[setting.ACLType] == "black" {
			verb = "keeps out"
		}
		c.lost.add(setting.ACLID, p.front.String(), "%s stays with the CLB; make a security group that %s the same clients, "+
			"and name it in %s; it guards all ports of the NLB, and its rules are not checked for you",
			lists.Some(guards), verb, c.own(setting.SecurityGroupIDs))
		if c.New.Instance[setting.SecurityGroupIDs] != "" {
			return nil
		}
		return setting.Settings{setting.SecurityGroupIDs: "<security-group-id>"}
	}
	c.lost.add(setting.SecurityGroupIDs, "", "%s stays with the NLB; make an access control list of the clients that it admits, "+
		"and name it in %s; its entries are not checked for you", lists.Some(guards), c.own(setting.ACLID))
	if p.next.Settings.IsOn(setting.ACLStatus) {
		return nil
	}
	return setting.Settings{setting.ACLStatus: setting.On, setting.ACLType: "white", setting.ACLID: "<access-list-id>"}
}

// certificates returns the settings that name the new kind's certificates, unless those come from Secrets.
func (c *comparison) certificates(p pair) setting.Settings {
	if !p.front.Protocol.EndsTLS() || !p.next.Port.Protocol.EndsTLS() || !c.New.OwnsListeners {
		return nil
	}
	wanted, found, port := setting.Settings{}, p.front.Settings, p.front.String()
	if !c.New.UsesSecret || slices.Contains(p.next.Own, setting.CertID) {
		old := cmp.Or(found[setting.CertID], "the certificate")
		c.lost.add(setting.CertID, port, "each kind has its own store of certificates; put %s into that of the %s and name it in %s, or use %s",
			old, c.to.Kind, c.own(setting.CertID), annotation.TLSSecret)
		wanted[setting.CertID] = "<certificate-id>"
		if slices.Contains(p.old.Own, setting.CertID) {
			wanted[setting.CertID] = "<certificate-id-of-this-port>"
		}
	}
	oldKey, newKey, ids := setting.DomainExtensions, setting.AdditionalCertIDs, "<certificate-ids>"
	if c.to.Kind == alibaba.CLB {
		oldKey, newKey, ids = newKey, oldKey, "<domain>:<certificate-id>"
	}
	further := p.old.Settings[oldKey]
	if len(c.Old.FurtherSecrets) == 0 {
		further = cmp.Or(found[oldKey], further)
	}
	if further != "" {
		c.lost.add(oldKey, port, "%s; name the %s's further certificates in %s", further, c.to.Kind, c.own(newKey))
		if !p.next.Settings.Has(newKey) {
			wanted[newKey] = ids
		}
	}
	if policy := found[cipherPolicy]; policy != "" && !isStandardPolicy(policy) {
		c.lost.add(cipherPolicy, port, "%s is a custom policy of the %s; make one like it for the %s", policy, c.from.Kind, c.to.Kind)
		wanted[cipherPolicy] = "<policy-id>"
	}
	return wanted
}

func isStandardPolicy(name string) bool { return strings.HasPrefix(name, "tls_cipher_policy_") }
