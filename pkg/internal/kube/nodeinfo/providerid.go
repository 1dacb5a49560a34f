package nodeinfo

import (
	"fmt"
	"strings"
)

// ProviderID names an ECS instance.
type ProviderID struct {
	Region     string
	InstanceID string
}

// String returns the only form that is ever written to a Node.
func (p ProviderID) String() string { return p.Region + "." + p.InstanceID }

// ParseProviderID reads "<region>.<instance id>", alone or as the last segment
// of "<provider>://<segments>/". Anything after a second dot is ignored.
func ParseProviderID(text string) (ProviderID, error) {
	if strings.HasPrefix(text, hybridScheme) {
		return ProviderID{}, fmt.Errorf("provider ID %q names a hybrid node, not an ECS instance", text)
	}
	name := text
	if _, path, ok := strings.Cut(text, "://"); ok {
		name = path[strings.LastIndex(path, "/")+1:]
	}
	region, rest, _ := strings.Cut(name, ".")
	instanceID, _, _ := strings.Cut(rest, ".")
	if !isIdentifier(region) || !isIdentifier(instanceID) {
		return ProviderID{}, fmt.Errorf("provider ID %q is not of the form <region>.<instance id>", text)
	}
	return ProviderID{Region: region, InstanceID: instanceID}, nil
}

// isIdentifier keeps out text that the cloud would refuse, and with it the
// whole batch that the text travels in.
func isIdentifier(text string) bool {
	refused := func(r rune) bool {
		letter := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z'
		digit := '0' <= r && r <= '9'
		return !letter && !digit && r != '-' && r != '_'
	}
	return text != "" && !strings.ContainsFunc(text, refused)
}
