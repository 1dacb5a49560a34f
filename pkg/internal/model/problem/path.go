package problem

import (
	"fmt"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// Path says what part of a balancer a problem is about. The engine does not know how users spell that, so the source words it.
type Path string

// The parts that are no setting.
const (
	Address      Path = "@address"
	IPFamilies   Path = "@ipFamilies"
	Reclaim      Path = "@reclaim"
	Reuse        Path = "@reuse"
	Secret       Path = "@secret"
	SharedGroup  Path = "@sharedGroup"
	SourceRanges Path = "@sourceRanges"
	Tags         Path = "@tags"
)

// Setting is the path of a setting.
func Setting(key setting.Key) Path { return Path(key) }

// Remedy is a way out that depends on how users state things. The source adds it to the message.
type Remedy int

// The remedies.
const (
	AllowRecreation Remedy = iota + 1
	RestoreReuse
	StateValue
	StateValues
	StateIfNeeded
	RemoveUnknown
	StateAddressType
	StateCertificate
	StateVSwitch
	StateZones
	UseFewerBackends
	UseFewerRanges
	RegisterByAddress
	ReclaimInstead
)

// At formats a problem about a part of the model.
func At(effect Effect, reason Reason, path Path, format string, args ...any) Problem {
	return Problem{Effect: effect, Reason: reason, Path: path, Message: fmt.Sprintf(format, args...)}
}

// With returns the problem with a remedy.
func (p Problem) With(remedy Remedy) Problem {
	p.Remedy = remedy
	return p
}
