package stored

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// Each line of the file is a record's TTL, remark, name, type and value, as the first release with private names writes them.
func TestUpgradeKeepsAndOwnsThePrivateNames(t *testing.T) {
	rig.Run(t, rig.CLB, rig.Options{PrivateZone: true, NoController: true}, func(r *rig.Rig) {
		text, err := os.ReadFile("testdata/private-names.zone")
		r.Must(err)
		for line := range strings.Lines(string(text)) {
			words := strings.SplitN(strings.TrimSpace(line), " ", 5)
			ttl, err := strconv.Atoi(words[0])
			r.Must(err)
			r.Cloud.AddZoneRecord(sim.ZoneRecord{TTL: ttl, Remark: words[1], Name: words[2], Type: words[3], Value: words[4]})
		}
		web := r.CreateWeb(rig.ClusterIP("172.16.0.1", "fd00::1"), rig.Claim("api"))
		alias := r.Create(rig.Service(r.Kind, "alias", rig.ExternalName("db.example.com")))
		db := r.Create(rig.Service(r.Kind, "db", rig.Headless))
		r.SetEndpoints(db, rig.Host("db-0", "10.1.0.1"))

		r.ExpectNoWrite(r.Restart)
		r.Equal("the problems", r.Metric("ccm_private_zone_problems"), 0.0)
		r.RemoveAll(web, alias, db)
		r.ExpectZone()
	})
}
