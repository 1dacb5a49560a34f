package setting

import "strings"

// Zone is an item of zone-maps.
type Zone struct{ ID, VSwitch, PrivateIP, ElasticIP string }

func (z Zone) String() string {
	return strings.TrimRight(strings.Join([]string{z.ID, z.VSwitch, z.PrivateIP, z.ElasticIP}, ":"), ":")
}

// Zones reads the canonical form of zone-maps.
func Zones(value string) []Zone {
	var zones []Zone
	for _, item := range Items(value) {
		f := append(strings.Split(item, ":"), "", "", "")
		zones = append(zones, Zone{ID: f[0], VSwitch: f[1], PrivateIP: f[2], ElasticIP: f[3]})
	}
	return zones
}

// ZonesValue is the canonical form of zones.
func ZonesValue(zones []Zone) string {
	items := make([]string, len(zones))
	for i, zone := range zones {
		items[i] = zone.String()
	}
	return Set(items)
}
