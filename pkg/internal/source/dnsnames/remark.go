package dnsnames

import (
	"crypto/sha256"
	"encoding/hex"
	"regexp"
)

// OfficialRemark marks the records of the official controller, which takes any record whose remark contains it for its own.
const OfficialRemark = "record.managed.by.ack.ccm"

// The cloud takes remarks of up to 50 such characters, which leaves 24 for the cluster.
var (
	fitsRemark = regexp.MustCompile(`^[\w.-]{1,24}$`)
	remarkHead = regexp.MustCompile(`^[\w.-]{0,11}`)
)

// Remark marks the records of a cluster. An id that does not fit is cut, and followed by a digest of the whole.
func Remark(clusterID string) string {
	if fitsRemark.MatchString(clusterID) {
		return OfficialRemark + "." + clusterID
	}
	digest := sha256.Sum256([]byte(clusterID))
	return OfficialRemark + "." + remarkHead.FindString(clusterID) + "-" + hex.EncodeToString(digest[:6])
}
