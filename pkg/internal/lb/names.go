package lb

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// A shortened name has the start of the Service's name and of its namespace, and a digest of all
// three in place of the cluster id. With the longest name of a port, that makes 80 characters.
const (
	shortService   = 24
	shortNamespace = 16
	digestPrefix   = "h-"
	digestLength   = 16
)

// Name is the official name of a group, or description of a listener or member.
func (t Traits) Name(owner Owner, port string, protocol setting.Protocol) string {
	fields := []string{"k8s", port, owner.Service, owner.Namespace, owner.ClusterID}
	if t.NamesProtocol {
		fields = slices.Insert(fields, 2, string(protocol))
	}
	return strings.Join(fields, t.Separator)
}

// Named returns the Service that a name or description points to.
func (t Traits) Named(text string) (Owner, bool) {
	count := 5
	if t.NamesProtocol {
		count++
	}
	fields := strings.SplitN(text, t.Separator, count)
	if len(fields) != count || fields[0] != "k8s" {
		return Owner{}, false
	}
	return Owner{Service: fields[count-3], Namespace: fields[count-2], ClusterID: fields[count-1]}, true
}

// Mine reports whether a name or description is the owner's, in its official or its shortened form.
func (t Traits) Mine(owner Owner, text string) bool {
	named, ok := t.Named(text)
	owner.DefaultName = ""
	return ok && (named == owner || IsShortened(named) && named == shortened(owner))
}

// OwnsGroup reports whether a group was made for the owner.
func (t Traits) OwnsGroup(owner Owner, group Group) bool {
	if tag, tagged := group.Tags[model.OwnerTag]; tagged {
		return tag == owner.DefaultName
	}
	return t.Mine(owner, group.Name)
}

// IsShortened reports whether an owner was read from a shortened name, and so names no Service.
func IsShortened(named Owner) bool {
	return len(named.ClusterID) == len(digestPrefix)+digestLength && strings.HasPrefix(named.ClusterID, digestPrefix)
}

func shortened(owner Owner) Owner {
	sum := sha256.Sum256([]byte(owner.Namespace + "/" + owner.Service + "/" + owner.ClusterID))
	return Owner{
		Service:   owner.Service[:min(len(owner.Service), shortService)],
		Namespace: owner.Namespace[:min(len(owner.Namespace), shortNamespace)],
		ClusterID: digestPrefix + hex.EncodeToString(sum[:])[:digestLength],
	}
}

// fit returns the shortened form of an official name that is longer than a limit, and any other text as it is.
func (t Traits) fit(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	owner, ok := t.Named(text)
	if !ok {
		return text
	}
	ending := func(o Owner) string { return strings.Join([]string{o.Service, o.Namespace, o.ClusterID}, t.Separator) }
	return strings.TrimSuffix(text, ending(owner)) + ending(shortened(owner))
}

// isName reports whether a group has an official name in either form.
func (t Traits) isName(found, official string) bool {
	return found == official || len(found) <= t.MaxNameLength && found == t.fit(official, t.MaxNameLength)
}

// isDescription is isName for the description of a member or listener.
func (t Traits) isDescription(found, official string) bool {
	return found == official || found == t.fit(official, t.MaxDescriptionLength)
}

// maxListenerDescription is the documented limit of both kinds.
const maxListenerDescription = 256

// fitted returns a step with its names and descriptions within the documented limits, and whether any was not.
func (t Traits) fitted(step Step) (Step, bool) {
	differs := false
	fit := func(text *string, limit int) {
		fitting := t.fit(*text, limit)
		differs = differs || fitting != *text
		*text = fitting
	}
	switch step.Op {
	case CreateListener, UpdateListener:
		fit(&step.Listener.Description, maxListenerDescription)
	case CreateGroup:
		fit(&step.Group.Name, t.MaxNameLength)
		fallthrough
	case AddMembers, UpdateMembers:
		step.Members = slices.Clone(step.Members)
		for i := range step.Members {
			fit(&step.Members[i].Description, t.MaxDescriptionLength)
		}
	default:
	}
	return step, differs
}
