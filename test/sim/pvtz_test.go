package sim_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

const (
	addRecord   = "pvtz AddZoneRecord ZoneId=" + sim.PrivateZoneID
	listRecords = "pvtz DescribeZoneRecords ZoneId=" + sim.PrivateZoneID
	zoneInfo    = "pvtz DescribeZoneInfo ZoneId=" + sim.PrivateZoneID
	webA        = " Rr=web Type=A Value=10.0.0.1"
	webAlias    = " Rr=web Type=CNAME Value=one.example"
	conflict    = "Record.Invalid.Conflict"
)

// newRecord returns the parameter that names the new record.
func (c client) newRecord(content string, more ...string) string {
	c.t.Helper()
	return " RecordId=" + at(c.ok(addRecord+content, more...), "RecordId")
}

// seed adds records that are written as "name type value", and returns the last.
func (c client) seed(records ...string) (last sim.ZoneRecord) {
	for _, record := range records {
		words := strings.SplitN(record, " ", 3)
		last = c.AddZoneRecord(sim.ZoneRecord{Name: words[0], Type: words[1], Value: words[2]})
	}
	return last
}

func (c client) holds(want ...string) {
	c.t.Helper()
	var got []string
	for _, record := range c.ZoneRecords(sim.PrivateZoneID) {
		got = append(got, record.String())
	}
	equal(c.t, "the records", got, want)
}

func TestARecordIsAddedChangedAndDeleted(t *testing.T) {
	c := start(t, sim.Options{})
	record := c.newRecord(webA, "Remark=mine")
	const first = "Records.Record.0."
	c.reads(listRecords, "TotalItems=1", first+"RecordId="+id(record), first+"Rr=web", first+"Ttl=60", first+"Status=ENABLE")
	equal(t, "the leftovers", c.Leftovers(), []string{"zone record " + id(record)})

	c.ok("pvtz UpdateZoneRecord Rr=api Type=A Value=10.0.0.2 Ttl=5" + record)
	c.reads(listRecords, first+"RecordId="+id(record), first+"Rr=api", first+"Value=10.0.0.2", first+"Ttl=5", first+"Remark=mine")
	c.EditZoneRecord(c.Snapshot().ZoneRecords[0].ID, func(r *sim.ZoneRecord) { r.Disabled = true })
	c.reads(listRecords, first+"Status=DISABLE")

	c.ok("pvtz DeleteZoneRecord" + record)
	c.reads(listRecords, "TotalItems=0", "TotalPages=0", "Records.Record.#=0")
}

func TestAZoneIsDescribedUntilItGoes(t *testing.T) {
	c := start(t, sim.Options{})
	c.seed("web A 10.0.0.1")
	c.reads(zoneInfo, "ZoneName="+sim.PrivateZoneName, "RecordCount=1", "BindVpcs.Vpc.#=1", "BindVpcs.Vpc.0.VpcId="+sim.VPCID)
	other := c.AddPrivateZone(sim.PrivateZone{Name: "other.example"})
	c.reads("pvtz DescribeZoneInfo ZoneId="+other.ID, "ZoneName=other.example", "BindVpcs.Vpc.#=0")
	c.reads("pvtz DescribeZoneRecords ZoneId="+other.ID, "TotalItems=0")

	c.RemovePrivateZone(sim.PrivateZoneID)
	c.holds()
	for _, call := range []string{zoneInfo, listRecords, addRecord + webA} {
		c.refused("Zone.NotExists", call)
		c.refused("Zone.Invalid.Id", call, "ZoneId="+sim.PrivateZoneName)
	}
}

func TestRecordsAreSearchedAndPaged(t *testing.T) {
	c := start(t, sim.Options{})
	for i := range 21 {
		c.seed("pod-" + strconv.Itoa(i) + ".web A 10.0.0.1")
	}
	c.seed("web A 10.0.0.2", "api CNAME web")
	c.reads(listRecords, "TotalItems=23", "TotalPages=2", "Records.Record.#=20", "Records.Record.0.Rr=pod-0.web")
	c.reads(listRecords+" PageNumber=2", "Records.Record.#=3", "Records.Record.2.Rr=api")
	c.reads(listRecords+" PageNumber=2 PageSize=100", "TotalItems=23", "Records.Record.#=0")
	c.refused("InvalidParameter", listRecords+" PageSize=101")
	c.reads(listRecords+" Keyword=WEB", "TotalItems=1", "Records.Record.0.Value=10.0.0.2")
	c.reads(listRecords+" Keyword=web SearchMode=EXACT", "TotalItems=1")
	c.reads(listRecords+" Keyword=WEB SearchMode=LIKE", "TotalItems=22")

	c.answer(func(a *sim.Answers) { a.Records.NewestFirst = true })
	c.reads(listRecords, "Records.Record.0.Rr=api")
}

func TestNamesAndValuesMustSuitTheirType(t *testing.T) {
	c := start(t, sim.Options{})
	label := strings.Repeat("a", 63)
	try := func(want, content string) {
		t.Helper()
		words := strings.SplitN(content, " ", 3)
		c.refused(want, addRecord, "Rr="+words[0], "Type="+words[1], "Value="+words[2])
	}
	for _, bad := range []string{
		"web. A 10.0.0.1", "-web A 10.0.0.1", "a..b A 10.0.0.1", "a.* A 10.0.0.1", label + "a A 10.0.0.1",
		strings.Repeat(label+".", 3) + label[:49] + " A 10.0.0.1",
		"web A 2001:db8::1", "web A one.example", "web AAAA 10.0.0.1", "web AAAA fe80::1%eth0", "web NS one.example",
		"web CNAME 10.0.0.1", "web CNAME two words", "web TXT " + strings.Repeat("a", 256), "300.0.0.10 PTR web",
		"web SRV 0 100 80 web", "_._tcp.web SRV 0 100 80 web", "_a._tcp SRV 0 100 65536 web", "_a._tcp SRV 0 100 web",
	} {
		try("InvalidParameter", bad)
	}
	try("MissingParameter", "web A ")
	try("MissingParameter", "web MX mail.example")
	c.refused("InvalidParameter", addRecord+webA+" Ttl=0")
	c.refused("Zone.Remark", addRecord+webA, "Remark="+label[:51])
	c.refused("Zone.Remark", addRecord+webA, "Remark=a/b")
	c.holds()

	good := []string{
		"@ A 10.0.0.1", "*.web AAAA 2001:db8::1", strings.Repeat(label+".", 3) + label[:48] + " A 10.0.0.1",
		"api CNAME one.example.", "_http._tcp.web SRV 0 100 80 web", "5.0.0.10 PTR web", "web TXT any text",
	}
	for _, content := range good {
		try("", content)
	}
	c.holds(good...)
	record := c.newRecord(webA, "Remark="+strings.Repeat("中", 46)+"_-,.")
	c.refused("InvalidParameter", "pvtz UpdateZoneRecord Rr=web Type=A Value=one.example"+record)
}

func TestACNAMEStandsBesideNoOtherType(t *testing.T) {
	c := start(t, sim.Options{})
	record := c.newRecord(webA)
	c.refused(conflict, addRecord+" Rr=WEB Type=CNAME Value=one.example")
	second := c.newRecord(" Rr=web Type=A Value=10.0.0.2")
	c.refused(conflict, "pvtz UpdateZoneRecord"+webAlias+record)
	c.ok("pvtz DeleteZoneRecord" + second)
	c.ok("pvtz UpdateZoneRecord" + webAlias + record)
	c.refused(conflict, addRecord+webA)
	c.holds("web CNAME one.example")

	c.answer(func(a *sim.Answers) { a.Records.FixedTypes = true })
	c.refused("InvalidParameter", "pvtz UpdateZoneRecord"+webA+record)
	c.ok("pvtz UpdateZoneRecord Rr=web Type=CNAME Value=two.example" + record)
}

func TestASecondCNAMEMayBeRefused(t *testing.T) {
	c := start(t, sim.Options{Answers: sim.Answers{Records: sim.RecordAnswers{SingleCNAME: true}}})
	c.newRecord(webAlias)
	c.refused(conflict, addRecord+" Rr=web Type=CNAME Value=two.example")
	c.answer(func(a *sim.Answers) { a.Records.SingleCNAME = false })
	c.newRecord(" Rr=web Type=CNAME Value=two.example")
}

func TestEqualRecordsMayBeStoredTwice(t *testing.T) {
	c := start(t, sim.Options{})
	record := c.newRecord(" Rr=web Type=AAAA Value=2001:db8::a ClientToken=once")
	c.refused(conflict, addRecord+" Rr=web Type=AAAA Value=2001:DB8:0::A")
	c.answer(func(a *sim.Answers) { a.Records.StoresTwice = true })
	equal(t, "the record of a repeated token", c.newRecord(" Rr=web Type=AAAA Value=2001:db8::a ClientToken=once"), record)
	c.holds("web AAAA 2001:db8::a")
	c.newRecord(" Rr=web Type=AAAA Value=2001:db8::a")
	c.holds("web AAAA 2001:db8::a", "web AAAA 2001:db8::a")
}

func TestAMissingRecordMayBeBlamedOnTheZone(t *testing.T) {
	c := start(t, sim.Options{})
	for blames, code := range map[bool]string{false: "InvalidParameter", true: "Zone.NotExists"} {
		c.answer(func(a *sim.Answers) { a.Records.MissingBlamesZone = blames })
		c.refused(code, "pvtz DeleteZoneRecord RecordId=1")
		c.refused(code, "pvtz UpdateZoneRecord RecordId=1"+webA)
	}
}

func TestValuesMayBeRespelt(t *testing.T) {
	c := start(t, sim.Options{})
	c.seed("a A 10.0.0.1", "b AAAA 2001:db8::a", "c CNAME One.example", "_d._tcp SRV 0 100 80 web", "e TXT Text")
	listed := func(want ...string) {
		t.Helper()
		for i, value := range want {
			c.reads(listRecords, "Records.Record."+strconv.Itoa(i)+".Value="+value)
		}
	}
	listed("10.0.0.1", "2001:db8::a", "One.example", "0 100 80 web", "Text")
	c.answer(func(a *sim.Answers) { a.Records.RespeltValues = true })
	listed("10.0.0.1", "2001:0DB8:0000:0000:0000:0000:0000:000A", "one.example.", "0 100 80 web.", "Text")
}

func TestRecordsAreHeldToQuotaAndRAM(t *testing.T) {
	c := start(t, sim.Options{Quotas: map[sim.Quota]int{sim.QuotaZoneRecords: 1}})
	record := c.newRecord(webA)
	c.refused("InvalidParameter", addRecord+" Rr=api Type=A Value=10.0.0.1")
	c.Deny("pvtz:UpdateZoneRecord")
	c.refused("Forbidden.RAM", "pvtz UpdateZoneRecord"+webA+record)
	c.ok("pvtz DeleteZoneRecord" + record)
}

func TestListsOfRecordsMayLagWhileNamesDoNot(t *testing.T) {
	c := start(t, sim.Options{})
	old := c.newRecord(webA)
	c.answer(func(a *sim.Answers) { a.ReadLag = forever })
	c.newRecord(" Rr=web Type=A Value=10.0.0.2")
	c.ok("pvtz DeleteZoneRecord" + old)
	c.reads(listRecords, "TotalItems=1", "Records.Record.0.Value=10.0.0.1")
	c.refused(conflict, addRecord+" Rr=web Type=A Value=10.0.0.2")
	equal(t, "the addresses", c.ResolveName(inZone("web"), "A").Values, []string{"10.0.0.2"})
}

func TestAHollowListOfRecordsMayKeepItsCounts(t *testing.T) {
	c := start(t, sim.Options{Answers: sim.Answers{HollowEvery: 1}})
	c.seed("web A 10.0.0.1")
	c.reads(listRecords, "TotalItems=1", "TotalPages=1", "Records=")
	c.reads(listRecords, "Records.Record.#=1")
}

func TestZonesAndRecordsAreSaved(t *testing.T) {
	c := start(t, sim.Options{})
	other := c.AddPrivateZone(sim.PrivateZone{Name: "other.example", VPCIDs: []string{"vpc-other"}})
	c.AddZoneRecord(sim.ZoneRecord{ZoneID: other.ID, Name: "_._tcp.web", Type: "SRV", Value: "0 100 80 web", Disabled: true})
	c.newRecord(webA, "Remark=mine")
	saved, err := c.Save()
	equal(t, "the error of saving", err, nil)

	restored := connect(t, sim.Options{})
	equal(t, "the error of loading", restored.Load(saved), nil)
	equal(t, "the zones", restored.PrivateZones(), c.PrivateZones())
	equal(t, "the records", restored.Snapshot().ZoneRecords, c.Snapshot().ZoneRecords)
	equal(t, "the leftovers", restored.Leftovers(), c.Leftovers())
	equal(t, "the next ID", restored.seed("api A 10.0.0.2").ID, c.seed("api A 10.0.0.2").ID)
}
