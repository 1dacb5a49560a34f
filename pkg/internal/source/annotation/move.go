package annotation

import (
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/suggest"
)

// The keys that steer a move to the other kind of balancer.
const (
	MoveTo  setting.Key = OwnPrefix + "move-to"
	Publish setting.Key = OwnPrefix + "publish"
	Retire  setting.Key = OwnPrefix + "retire"
)

// NewRecord is to the new balancer of a move what Record is to the old one.
const NewRecord = OwnPrefix + "new-applied"

func moveRows() []Row {
	instance := either(id("lb"), id("nlb"))
	return []Row{
		critical(both(MoveTo, "Builds a balancer of this kind beside the Service's own, and publishes its address once every port serves. "+
			"Removing it goes back.",
			setting.Rule{Scope: Service, Type: oneOf("clb", "nlb"), Removal: setting.Reset})),
		critical(both(Publish, "The instance whose address the status shows during a move. The old one holds the switch back.",
			setting.Rule{Scope: Service, Type: instance, Removal: setting.Reset})),
		both(Retire, "Ends a move by deleting this instance, or by releasing it if it is reused or preserved. It must not be the published one.",
			setting.Rule{Scope: Service, Type: instance, Removal: setting.Reset}),
	}
}

// MoveTarget is the kind that a Service asks to move to. It is empty if there is none.
func MoveTarget(annotations map[string]string) alibaba.Kind {
	if word := Word(annotations, Of(MoveTo)); word == "clb" || word == "nlb" {
		return alibaba.Kind(strings.ToUpper(word))
	}
	return ""
}

// GarblesMove reports whether a move seems to be asked for, in a key or a value that cannot be read.
// Such a slip must not count as the removal that takes a move back.
func GarblesMove(annotations map[string]string) bool {
	if MoveTarget(annotations) != "" {
		return false
	}
	for name := range annotations {
		_, near := suggest.Nearest(wordOf(setting.Key(name)), []string{wordOf(MoveTo)})
		meant := near || strings.HasSuffix(name, wordOf(MoveTo))
		if meant && strings.Contains(strings.ToLower(name), "ali") && Word(annotations, name) != "" {
			return true
		}
	}
	return false
}
