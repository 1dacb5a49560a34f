package config

import (
	"cmp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/pvtz"
)

// A mistake in these keys is only a warning, as it must not keep balancers, nodes and routes from being served.

func setZoneID(f *File, node *yaml.Node) error {
	id, err := word(node)
	if err != nil {
		f.warnf("privateZoneId counts as not set: %v", err)
	}
	f.PrivateZone.ID = id
	return nil
}

func setRecordTTL(f *File, node *yaml.Node) error {
	seconds, err := strconv.Atoi(strings.TrimSuffix(strings.TrimSpace(node.Value), ".0"))
	if err != nil {
		f.warnf("privateZoneRecordTTL is not a whole number of seconds, so it counts as %d", pvtz.DefaultTTL)
	}
	seconds = cmp.Or(seconds, pvtz.DefaultTTL)
	f.PrivateZone.TTL = min(max(seconds, pvtz.MinTTL), pvtz.MaxTTL)
	if f.PrivateZone.TTL != seconds {
		f.warnf("privateZoneRecordTTL must be from %d to %d, so %d counts as %d", pvtz.MinTTL, pvtz.MaxTTL, seconds, f.PrivateZone.TTL)
	}
	return nil
}
