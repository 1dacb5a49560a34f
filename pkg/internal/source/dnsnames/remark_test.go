package dnsnames

import "testing"

// Zones store these, so a later release must derive the same.
func TestTheRemarkOfAClusterNeverChanges(t *testing.T) {
	for id, want := range map[string]string{
		"east":                              "record.managed.by.ack.ccm.east",
		"production-hangzhou-blue":          "record.managed.by.ack.ccm.production-hangzhou-blue",
		"production-hangzhou-blue1":         "record.managed.by.ack.ccm.production--4a784796542a",
		"production-hangzhou-blue2":         "record.managed.by.ack.ccm.production--5fb7e5ead0ea",
		"c0123456789abcdef0123456789abcdef": "record.managed.by.ack.ccm.c0123456789-8db95d4831a7",
		"team/east":                         "record.managed.by.ack.ccm.team-b5612e464023",
	} {
		if got := Remark(id); got != want || len(got) > 50 {
			t.Errorf("%s has the remark %s; want %s, within 50 characters", id, got, want)
		}
	}
}
