package model

import (
	"fmt"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// Port identifies a listener. End is set for a range that starts at Number.
type Port struct {
	Protocol    setting.Protocol
	Number, End int32
}

func (p Port) String() string {
	if p.End != 0 {
		return fmt.Sprintf("%d-%d/%s", p.Number, p.End, p.Protocol)
	}
	return fmt.Sprintf("%d/%s", p.Number, p.Protocol)
}

// Overlaps reports whether two listeners cannot exist side by side.
func (p Port) Overlaps(other Port) bool {
	return p.Protocol.Transport() == other.Protocol.Transport() &&
		p.Number <= max(other.Number, other.End) && other.Number <= max(p.Number, p.End)
}

// Transport is the port as a firewall sees it.
func (p Port) Transport() Port {
	p.Protocol = p.Protocol.Transport()
	return p
}
