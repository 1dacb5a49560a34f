package config

import (
	"strings"
	"testing"
)

func TestAMistakeInThePrivateZoneKeysOnlyWarns(t *testing.T) {
	for keys, want := range map[string]struct {
		zone    PrivateZone
		warning string
	}{
		`privateZoneId: 0012e345, privateZoneRecordTTL: "30"`: {PrivateZone{ID: "0012e345", TTL: 30}, ""},
		`privateZoneRecordTTL: 0`:                             {PrivateZone{TTL: 60}, ""},
		`privateZoneRecordTTL: 1`:                             {PrivateZone{TTL: 5}, "1 counts as 5"},
		`privateZoneRecordTTL: 100000`:                        {PrivateZone{TTL: 86400}, "100000 counts as 86400"},
		`privateZoneRecordTTL: 5m`:                            {PrivateZone{TTL: 60}, "not a whole number of seconds"},
		`privateZoneId: a b`:                                  {PrivateZone{}, "privateZoneId counts as not set"},
	} {
		file, err := Parse([]byte("Global: {clusterID: east, " + keys + "}"))
		if err != nil {
			t.Fatalf("%s: %v", keys, err)
		}
		warnings := strings.Join(file.Warnings, "; ")
		if file.PrivateZone != want.zone || !strings.Contains(warnings, want.warning) || want.warning == "" && warnings != "" {
			t.Errorf("%s gives %+v and %q; want %+v", keys, file.PrivateZone, warnings, want)
		}
	}
}
