package selftest

import (
	"crypto/rand"
	"encoding/hex"
	"regexp"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/driver"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

const (
	// ClusterID is the value of the cluster tag in every run, by which one search finds what any of them has left.
	ClusterID = "ccmctl-selftest"
	// runTag has the run's id on each balancer, for people. Everything else has it within the owner tag, or its name.
	runTag = annotation.OwnPrefix + "selftest"

	// The controller makes an owner tag of "a" and the Service's UID.
	uidPrefix   = "ccmctlselftest"
	ownerPrefix = "a" + uidPrefix
	// askerName stands for a Service that owns what the questions need, so that the engine leaves that alone.
	askerName = "ask"
)

var (
	runPattern         = regexp.MustCompile(`^[0-9a-f]{10}$`)
	ownerPattern       = regexp.MustCompile(`^` + ownerPrefix + `([0-9a-f]{10})(clb|nlb|ask)$`)
	certificatePattern = regexp.MustCompile(`^k8s-` + ownerPrefix + `([0-9a-f]{10})nlb-[0-9a-f]+$`)
)

// NewRunID returns the id for a new run.
func NewRunID() string {
	var id [5]byte
	_, _ = rand.Read(id[:]) // It never fails.
	return hex.EncodeToString(id[:])
}

// IsRunID reports whether a text has the form of a run's id.
func IsRunID(text string) bool { return runPattern.MatchString(text) }

// ownerOf is how the cloud knows one of a run's Services.
func ownerOf(kind alibaba.Kind, run, service string) model.Owner {
	return services.Owner(kind, "selftest-"+run, service, ClusterID, ownerPrefix+run+service)
}

func serviceName(kind alibaba.Kind) string { return strings.ToLower(string(kind)) }

// runOfAsset is the run that made a resource, or "" if nothing proves that any did.
func runOfAsset(asset driver.Asset) string {
	switch {
	case asset.Tags[model.ClusterTag] == ClusterID:
		return runIn(ownerPattern, asset.Tags[model.OwnerTag])
	case asset.Type == driver.InstanceAsset && asset.Tags[model.ClusterTag] == "" && asset.Tags[model.OwnerTag] == "":
		// A creation can fail at its tags, and leave a balancer that is billed. The cloud or a tag policy may have added others.
		return runIn(ownerPattern, asset.Name)
	}
	return ""
}

// runOfUpload is the same for an NLB's certificate, which has no tags.
func runOfUpload(asset driver.Asset) string { return runIn(certificatePattern, asset.Name) }

func runIn(pattern *regexp.Regexp, text string) string {
	match := pattern.FindStringSubmatch(text)
	if match == nil {
		return ""
	}
	return match[1]
}
