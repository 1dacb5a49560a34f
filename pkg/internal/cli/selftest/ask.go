package selftest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/clb"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/nlb"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/wire"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/driver"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

// This file has the questions that are the same for both kinds, or concern neither.

// excess is by how much a long name is over its documented limit. Clusters are known to serve with 96 characters in place of 80.
const excess = 16

func (l *lane) asker() model.Owner { return ownerOf(l.kind, l.RunID, askerName) }

// askerText is a name or description of the controller's form, made up to a length.
func (l *lane) askerText(purpose string, length int) string {
	text := services.Name(l.kind, l.asker(), purpose, setting.TCP)
	return text + strings.Repeat("x", max(0, length-len(text)))
}

// createGroup makes a server group that no Service knows of.
func (l *lane) createGroup(ctx context.Context, name string, settings setting.Settings, members ...model.Member) (model.Group, error) {
	group := model.Group{Name: name, Protocol: setting.TCP, Settings: settings, Tags: l.asker().Tags()}
	creation := &op.CreateGroup{Group: group, Members: members, ResourceGroupID: l.ResourceGroupID}
	made, err := l.driver().Apply(ctx, l.asker(), *l.observed.Instance, creation)
	group.ID = made.ID
	return group, err
}

func (l *lane) member(port int32, description string) model.Member {
	target := model.Target{Type: model.InstanceMember, ID: l.backend.ID, Port: BackendPorts + port}
	return model.Member{Target: target, Weight: 100, Description: description}
}

// askLength finds out whether the cloud takes a text over a limit, and keeps it whole.
// create makes a group with a text, and readBack returns that text of the group, or "" while reads do not show it.
func (l *lane) askLength(ctx context.Context, limit int, create func(text string) (model.Group, error),
	readBack func(context.Context, model.Group) (string, error),
) (finding, error) {
	long := l.askerText("text", limit+excess)
	var group model.Group
	sendLong := func() (err error) {
		group, err = create(long)
		return err
	}
	sendPlain := func() error {
		_, err := create(l.askerText("text", limit))
		return err
	}
	taken, code, err := takes(sendLong, sendPlain)
	if err != nil {
		return finding{}, err
	}
	if !taken {
		return found(No, "it took %d, and refused %d with %s", limit, len(long), code)
	}
	var kept string
	err = await(ctx, func() (err error) {
		kept, err = readBack(ctx, group)
		if err == nil && kept == "" {
			return errors.New("the text was taken, but is not shown")
		}
		return err
	})
	switch {
	case err != nil:
		return finding{}, err
	case kept != long:
		return found(No, "it took %d characters, but shows another text of %d", len(long), len(kept))
	}
	return found(Yes, "it took %d characters, and shows them all", len(long))
}

func (l *lane) askLongName(ctx context.Context) (finding, error) {
	create := func(name string) (model.Group, error) { return l.createGroup(ctx, name, nil) }
	return l.askLength(ctx, l.traits().MaxNameLength, create, l.readName)
}

func (l *lane) readName(ctx context.Context, group model.Group) (string, error) {
	observed, err := l.driver().Read(ctx, driver.Query{Owner: l.owner, LastID: l.observed.Instance.ID, SharedGroups: []string{group.ID}})
	if err != nil || observed.Group(group.ID) == nil {
		return "", err
	}
	return observed.Group(group.ID).Name, nil
}

// timeReadLag waits until reads show a scheduler that was just set. A lag is proved by a read that shows the old one,
// and a later one that shows the new: without that, the write may have had no effect.
func (l *lane) timeReadLag(ctx context.Context, old, current string) error {
	written := time.Now()
	var behind bool
	var lastOld, firstNew time.Duration
	err := awaitClosely(ctx, func() error {
		firstNew = time.Since(written)
		observed, err := l.driver().Read(ctx, driver.Query{Owner: l.owner, LastID: l.observed.Instance.ID})
		if err != nil {
			return err
		}
		if scheduler(observed) == old {
			behind = true
			lastOld = firstNew
		}
		return scheduledBy(current)(observed)
	})
	id := readLagID(l.kind)
	switch {
	case behind && err != nil:
		l.findings[id] = finding{Unsettled, fmt.Sprintf("reads showed the old value for %.0f s, and never the new one", lastOld.Seconds())}
	case behind:
		l.findings[id] = finding{Yes, fmt.Sprintf("by %.0f to %.0f s", lastOld.Seconds(), firstNew.Seconds())}
	case err == nil:
		l.findings[id] = finding{No, "no read after one timed write was behind"}
	}
	return err
}

// balancerList is a reply to either kind's list of instances.
type balancerList struct {
	TotalCount    *int
	LoadBalancers json.RawMessage
}

// listByTags returns a reply that has its count.
func (l *lane) listByTags(ctx context.Context, tags map[string]string) (balancerList, error) {
	action := map[alibaba.Kind]openapi.Action{alibaba.CLB: clb.DescribeLoadBalancers, alibaba.NLB: nlb.ListLoadBalancers}[l.kind]
	for range looks {
		list, err := read[balancerList](ctx, l.API, action, wire.WithTags(openapi.Params{}, tags))
		if err != nil || list.TotalCount != nil {
			return list, err
		}
	}
	return balancerList{}, fmt.Errorf("%s answers without a count", action)
}

func (l *lane) askEmptyList(ctx context.Context) (finding, error) {
	for range looks {
		// The asker owns no instance.
		list, err := l.listByTags(ctx, map[string]string{model.OwnerTag: l.asker().DefaultName})
		switch {
		case err != nil:
			return finding{}, err
		case *list.TotalCount != 0:
			return finding{}, errors.New("a filter that should match nothing matched something")
		case strings.Contains(string(list.LoadBalancers), "["):
			return found(No, "it is sent as []")
		}
	}
	return found(Yes, "%d replies had the count 0 and no list", looks)
}

func (l *lane) askTagFilter(ctx context.Context) (finding, error) {
	own := map[string]string{model.OwnerTag: l.owner.DefaultName}
	err := await(ctx, func() error {
		list, err := l.listByTags(ctx, own)
		if err == nil && *list.TotalCount != 1 {
			err = fmt.Errorf("the owner tag matches %d balancers", *list.TotalCount)
		}
		return err
	})
	if err != nil {
		return finding{}, err
	}
	mixed := maps.Clone(own)
	mixed[runTag] = "none"
	list, err := l.listByTags(ctx, mixed)
	switch {
	case err != nil:
		return finding{}, err
	case *list.TotalCount > 0:
		return found(Yes, "the tags of a filter combine with OR")
	}
	return found(No, "the tags of a filter combine with AND")
}

// askTrunk only reads, so it needs a VPC in which a trunk has a member already.
func (l *lane) askTrunk(ctx context.Context) (finding, error) {
	address, err := l.firstMember(ctx, openapi.Params{"Type": "Member"})
	if err != nil || address == "" {
		return finding{}, cmp.Or(err, error(skip("no trunk in the VPC has a member")))
	}
	again, err := l.firstMember(ctx, openapi.Params{"PrivateIpAddress.1": address})
	if err != nil {
		return finding{}, err
	}
	if again != "" {
		return found(No, "a member was found by its address alone")
	}
	// Its pod may have ended meanwhile.
	again, err = l.firstMember(ctx, openapi.Params{"Type": "Member", "PrivateIpAddress.1": address})
	if err != nil || again == "" {
		return finding{}, cmp.Or(err, error(skip("the member that was looked up has gone")))
	}
	return found(Yes, "a member was found only with its type in the filter")
}

// firstMember returns the address of a trunk's member that a filter finds in the VPC, or "" if it finds none.
// It checks the type and the address itself, as the cloud may ignore a filter.
func (l *lane) firstMember(ctx context.Context, filter openapi.Params) (string, error) {
	type reply struct {
		NetworkInterfaceSets struct {
			NetworkInterfaceSet []struct {
				Type    string
				Address string `json:"PrivateIpAddress"`
			}
		}
	}
	wanted := filter["PrivateIpAddress.1"]
	filter["VpcId"] = l.VPCID
	filter["MaxResults"] = "10"
	for range looks {
		list, err := read[reply](ctx, l.API, listInterfaces, filter)
		if err != nil {
			return "", err
		}
		for _, item := range list.NetworkInterfaceSets.NetworkInterfaceSet {
			if item.Type == "Member" && (wanted == "" || item.Address == wanted) {
				return item.Address, nil
			}
		}
	}
	return "", nil
}

// judgeHollowReplies counts the reads whose reply cannot be a true answer.
func judgeHollowReplies(exchanges []exchange) finding {
	counted := map[openapi.Action]bool{}
	for _, x := range exchanges {
		counted[x.action] = counted[x.action] || x.field("TotalCount") != ""
	}
	var reads, hollow int
	for _, x := range exchanges {
		if !x.action.IsRead() || !x.succeeded() {
			continue
		}
		reads++
		total := x.field("TotalCount")
		// A request id alone may be an empty list that was left out, unless the action is known to send a count.
		lacksCount := len(x.fields) == 1 && counted[x.action]
		lacksList := len(x.fields) == 2 && total != "" && total != "0"
		if x.field("RequestId") == "" || lacksCount || lacksList {
			hollow++
		}
	}
	const enough = 50
	switch {
	case hollow > 0:
		return finding{Yes, fmt.Sprintf("%d of %d reads did", hollow, reads)}
	case reads < enough:
		return finding{Unsettled, fmt.Sprintf("%d reads are too few to tell", reads)}
	}
	return finding{No, fmt.Sprintf("none of %d reads did", reads)}
}
