package ecs

import (
	"cmp"
	"context"
	"maps"
	"net/netip"
	"slices"
	"strconv"

	sdk "github.com/alibabacloud-go/ecs-20140526/v7/client"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
)

const interfaceInUse = "InUse"

// networkInterface is the part of an answer that is needed. Each interface comes with all its addresses, and the
// generated client, which decodes by way of generic maps, would take megabytes for one page of them.
type networkInterface struct {
	ID              string `json:"NetworkInterfaceId"`
	SourceDestCheck bool
	Primary         string `json:"PrivateIpAddress"`
	IPv4            struct {
		Set []struct {
			Address string `json:"PrivateIpAddress"`
		} `json:"PrivateIpSet"`
	} `json:"PrivateIpSets"`
	IPv6 struct {
		Set []struct {
			Address string `json:"Ipv6Address"`
		} `json:"Ipv6Set"`
	} `json:"Ipv6Sets"`
	Ipv4PrefixSets struct{ Ipv4PrefixSet []struct{ Ipv4Prefix string } }
	Ipv6PrefixSets struct{ Ipv6PrefixSet []struct{ Ipv6Prefix string } }
}

func (n networkInterface) addresses() []string {
	addresses := []string{n.Primary}
	for _, item := range n.IPv4.Set {
		addresses = append(addresses, item.Address)
	}
	for _, item := range n.IPv6.Set {
		addresses = append(addresses, item.Address)
	}
	return addresses
}

func (n networkInterface) prefixes() []netip.Prefix {
	var prefixes []netip.Prefix
	add := func(text string) {
		if prefix, err := netip.ParsePrefix(text); err == nil {
			prefixes = append(prefixes, prefix.Masked())
		}
	}
	for _, item := range n.Ipv4PrefixSets.Ipv4PrefixSet {
		add(item.Ipv4Prefix)
	}
	for _, item := range n.Ipv6PrefixSets.Ipv6PrefixSet {
		add(item.Ipv6Prefix)
	}
	return prefixes
}

// search is one lookup of addresses. A start looks up all pods at once, so it has lists where maps would take thrice the memory.
type search struct {
	// addresses are sorted. ids has the interface of each, or nothing while none has shown it.
	addresses []netip.Addr
	ids       []string
	// hurried is set if the lookup does not wait for a long scan.
	hurried bool
}

func (s *search) note(eni networkInterface) {
	for _, text := range eni.addresses() {
		address, _ := netip.ParseAddr(text) // No search has the zero address.
		if at, asked := slices.BinarySearchFunc(s.addresses, address, netip.Addr.Compare); asked {
			s.ids[at] = cmp.Or(s.ids[at], eni.ID)
		}
	}
	for _, prefix := range eni.prefixes() {
		for at, address := range s.addresses {
			if prefix.Contains(address) {
				s.ids[at] = cmp.Or(s.ids[at], eni.ID)
			}
		}
	}
}

// missing lists the addresses that no interface has shown yet.
func (s *search) missing() []netip.Addr {
	var missing []netip.Addr
	for at, address := range s.addresses {
		if s.ids[at] == "" {
			missing = append(missing, address)
		}
	}
	return missing
}

func (s *search) found() map[netip.Addr]string {
	found := make(map[netip.Addr]string, len(s.addresses))
	for at, address := range s.addresses {
		if s.ids[at] != "" {
			found[address] = s.ids[at]
		}
	}
	return found
}

// InterfacesByAddress returns the ID of the attached network interface that holds each address in the VPC.
// An address without one is left out. With an error, it returns what it has found until then.
func (c *Client) InterfacesByAddress(ctx context.Context, addresses []netip.Addr) (map[netip.Addr]string, error) {
	return c.lookUp(ctx, addresses, &search{})
}

// InterfacesAtHand is InterfacesByAddress for a caller who will ask again. It leaves out
// the addresses in new prefixes if the scan for them takes long, and the scan goes on.
func (c *Client) InterfacesAtHand(ctx context.Context, addresses []netip.Addr) (map[netip.Addr]string, error) {
	return c.lookUp(ctx, addresses, &search{hurried: true})
}

func (c *Client) lookUp(ctx context.Context, addresses []netip.Addr, s *search) (map[netip.Addr]string, error) {
	valid := slices.DeleteFunc(slices.Clone(addresses), func(address netip.Addr) bool { return !address.IsValid() })
	slices.SortFunc(valid, netip.Addr.Compare)
	s.addresses = slices.Compact(valid)
	s.ids = make([]string, len(s.addresses))
	// Each kind of query asks only for the addresses that are still missing, so most lookups take one call.
	for _, find := range []func(context.Context, *search) error{c.findInKnownPrefixes, c.findListed, c.findOnTrunks, c.findInNewPrefixes} {
		if !slices.Contains(s.ids, "") {
			break
		}
		if err := find(ctx, s); err != nil {
			return s.found(), err
		}
	}
	return s.found(), nil
}

func (c *Client) findListed(ctx context.Context, s *search) error {
	return c.findByAddress(ctx, s, c.attached())
}

// findOnTrunks asks for the members of trunks by their type, as a lookup without one is documented to
// cover primary and secondary interfaces only. Terway asks in this way; the API's reference lacks the value.
func (c *Client) findOnTrunks(ctx context.Context, s *search) error {
	filter := c.attached()
	filter["Type"] = "Member"
	if err := c.findByAddress(ctx, s, filter); !openapi.IsDefinite(err) {
		return err
	}
	return nil
}

func (c *Client) findByAddress(ctx context.Context, s *search, filter openapi.Params) error {
	var v4, v6 []string
	for _, address := range s.missing() {
		if address.Is4() {
			v4 = append(v4, address.String())
		} else {
			v6 = append(v6, address.String())
		}
	}
	// Filters combine with AND, so each family needs calls of its own.
	if err := c.eachInterface(ctx, filter, "PrivateIpAddress", v4, s.note); err != nil {
		return err
	}
	return c.eachInterface(ctx, filter, "Ipv6Address", v6, s.note)
}

// SourceDestChecks reports, for each of the interfaces that exists, whether its source/destination check is on.
func (c *Client) SourceDestChecks(ctx context.Context, region string, ids []string) (map[string]bool, error) {
	checks := make(map[string]bool, len(ids))
	note := func(eni networkInterface) { checks[eni.ID] = eni.SourceDestCheck }
	err := c.eachInterface(ctx, openapi.Params{"RegionId": region}, "NetworkInterfaceId", ids, note)
	if err != nil {
		return nil, err
	}
	return checks, nil
}

// DisableSourceDestCheck lets an interface carry traffic for addresses that are not its own.
func (c *Client) DisableSourceDestCheck(ctx context.Context, region, id string) error {
	call := openapi.Call{Action: modifyInterface, Resource: id, Idempotent: true}
	_, err := do(ctx, c, call, (*sdk.Client).ModifyNetworkInterfaceAttributeWithContext,
		&sdk.ModifyNetworkInterfaceAttributeRequest{RegionId: &region, NetworkInterfaceId: &id, SourceDestCheck: new(false)})
	return err
}

// eachInterface visits the interfaces that pass a filter and match one of the values of a list parameter.
func (c *Client) eachInterface(ctx context.Context, filter openapi.Params, list string, values []string,
	visit func(networkInterface),
) error {
	for chunk := range slices.Chunk(values, MaxBatch) {
		params := maps.Clone(filter)
		for i, item := range chunk {
			params[list+"."+strconv.Itoa(i+1)] = item
		}
		if err := c.listInterfaces(ctx, params, visit); err != nil {
			return err
		}
	}
	return nil
}

func (c *Client) listInterfaces(ctx context.Context, params openapi.Params, visit func(networkInterface)) error {
	const pageSize = 500
	params["MaxResults"] = strconv.Itoa(pageSize)
	return eachPage(describeInterfaces, pageSize, shortPage, func(token string) (int, string, error) {
		if token != "" {
			params["NextToken"] = token
		}
		var page struct {
			NextToken            string
			NetworkInterfaceSets struct{ NetworkInterfaceSet []networkInterface }
		}
		if err := c.api.RPC(ctx, openapi.Call{Action: describeInterfaces}, params, &page); err != nil {
			return 0, "", err
		}
		for _, eni := range page.NetworkInterfaceSets.NetworkInterfaceSet {
			visit(eni)
		}
		return len(page.NetworkInterfaceSets.NetworkInterfaceSet), page.NextToken, nil
	})
}
