package sim

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strings"
)

const (
	defaultTTL = 60
	// zoneTimeLayout is the layout of PrivateZone's times, which have no seconds.
	zoneTimeLayout = "2006-01-02T15:04Z"
)

var zoneIDPattern = regexp.MustCompile(`^[0-9a-f]{32}$`)

// PrivateZone has one endpoint for all regions. It documents no code for a bad name or value, or for a full zone.
func pvtzProduct() *product {
	p := &product{name: ProductPVTZ, version: "2018-01-01", reads: perSecond(20), writes: perSecond(20), tokenBusyCode: "System.Busy"}
	common, zone := params(text("RegionId"), choice("Lang", "en", "zh")), needed("ZoneId")
	id, token := params(number("RecordId", 1, math.MaxInt).required()), params(clientToken())
	content := params(
		text("Rr").required(), choice("Type", "A", "AAAA", "CNAME", "TXT", "MX", "PTR", "SRV").required(), text("Value").required(),
		number("Ttl", 5, 86400), number("Priority", 1, 99), choice("Line", "default"))
	search := params(
		text("Keyword"), choice("SearchMode", "LIKE", "EXACT"), number("PageNumber", 1, math.MaxInt32), number("PageSize", 1, 100))
	p.add("DescribeZoneInfo", (*Cloud).describeZoneInfo, common, zone)
	p.add("DescribeZoneRecords", (*Cloud).describeZoneRecords, common, zone, search).limited(perSecond(100))
	p.add("AddZoneRecord", (*Cloud).addZoneRecord, common, zone, content, token, texts("Remark"))
	p.add("UpdateZoneRecord", (*Cloud).updateZoneRecord, common, id, content, token)
	p.add("DeleteZoneRecord", (*Cloud).deleteZoneRecord, common, id, token)
	return p
}

// namedZone finds the zone of a request. The vendor has two codes for a wrong ID, and does not say which comes when.
func (c *Cloud) namedZone(r *request) (*PrivateZone, error) {
	id := r.get("ZoneId")
	if zone := c.privateZones.get(id); zone != nil {
		return zone, nil
	}
	if !zoneIDPattern.MatchString(id) {
		return nil, refuse("Zone.Invalid.Id", "The zone ID %s is not valid.", id)
	}
	return nil, refuse("Zone.NotExists", "The zone %s does not exist.", id)
}

func (c *Cloud) namedRecord(r *request) (*ZoneRecord, error) {
	if record := c.zoneRecords.get(r.get("RecordId")); record != nil {
		return record, nil
	}
	if r.answers.Records.MissingBlamesZone {
		return nil, refuse("Zone.NotExists", "The zone does not exist.")
	}
	return nil, r.invalid("RecordId", "the record does not exist")
}

func (c *Cloud) describeZoneInfo(r *request) (object, error) {
	zone, err := c.namedZone(r)
	if err != nil {
		return nil, err
	}
	created := c.privateZones.createdAt(zone.ID)
	bound := each(zone.VPCIDs, func(id string) object {
		return object{"VpcId": id, "RegionId": cmp.Or(r.region, Region), "VpcType": "STANDARD", "VpcUserId": atoi(AccountID)}
	})
	return object{
		"ZoneId": zone.ID, "ZoneName": zone.Name, "ZoneType": "AUTH_ZONE", "ProxyPattern": "ZONE", "IsPtr": false, "SlaveDns": false,
		"RecordCount": len(c.zoneRecords.listing(r, zone.ID)), "ResourceGroupId": ResourceGroupID, "BindVpcs": object{"Vpc": bound},
		"CreateTime": created.UTC().Format(zoneTimeLayout), "CreateTimestamp": created.UnixMilli(),
	}, nil
}

func (c *Cloud) describeZoneRecords(r *request) (object, error) {
	zone, err := c.namedZone(r)
	if err != nil {
		return nil, err
	}
	keyword := strings.ToLower(r.get("Keyword"))
	rows := matching(c.zoneRecords.listing(r, zone.ID), func(record *ZoneRecord) bool {
		name := strings.ToLower(record.Name)
		return keyword == "" || name == keyword || r.get("SearchMode") == "LIKE" && strings.Contains(name, keyword)
	})
	if r.answers.Records.NewestFirst {
		slices.Reverse(rows)
	}
	page, size := r.number("PageNumber", 1), r.number("PageSize", 20)
	return object{
		"PageNumber": page, "PageSize": size, "TotalItems": len(rows), "TotalPages": (len(rows) + size - 1) / size,
		"Records": object{"Record": each(cutPage(rows, page, size), r.renderRecord)},
	}, nil
}

func (r *request) renderRecord(stored *row[ZoneRecord]) object {
	record := stored.value
	fields := object{
		"RecordId": record.ID, "ZoneId": record.ZoneID, "Rr": record.Name, "Type": record.Type, "Value": record.Value, "Ttl": record.TTL,
		"Status": "ENABLE", "Line": "default", "Weight": 1,
		"CreateTime": stored.created.UTC().Format(zoneTimeLayout), "CreateTimestamp": stored.created.UnixMilli(),
	}
	if record.Disabled {
		fields["Status"] = "DISABLE"
	}
	if record.Remark != "" {
		fields["Remark"] = record.Remark
	}
	if record.Type == "MX" {
		fields["Priority"] = record.Priority
	}
	if r.answers.Records.RespeltValues {
		fields["Value"] = record.respeltValue()
	}
	return fields
}

// withContent returns the record with what the request says. A TTL that is left out returns to the default.
func (r *request) withContent(record ZoneRecord) ZoneRecord {
	record.Name, record.Type, record.Value = r.get("Rr"), r.get("Type"), r.get("Value")
	record.TTL, record.Priority = r.number("Ttl", defaultTTL), r.number("Priority", 0)
	return record
}

func (c *Cloud) addZoneRecord(r *request) (object, error) {
	zone, err := c.namedZone(r)
	if err != nil {
		return nil, err
	}
	record := r.withContent(ZoneRecord{ZoneID: zone.ID, Remark: r.get("Remark")})
	if !remarkPattern.MatchString(record.Remark) {
		return nil, refuse("Zone.Remark", "A remark has up to 50 letters, digits, Chinese characters and any of _ - , and the full stop.")
	}
	if err := c.checkRecord(r, record); err != nil {
		return nil, err
	}
	if err := c.checkQuota(QuotaZoneRecords, len(c.zoneRecords.byParent[zone.ID])+1, "InvalidParameter"); err != nil {
		return nil, err
	}
	return object{"RecordId": c.storeRecord(r, record).ID, "Success": true}, nil
}

func (c *Cloud) updateZoneRecord(r *request) (object, error) {
	stored, err := c.namedRecord(r)
	if err != nil {
		return nil, err
	}
	record := r.withContent(*stored)
	if r.answers.Records.FixedTypes && record.Type != stored.Type {
		return nil, r.invalid("Type", "the type of a record cannot be changed")
	}
	if err := c.checkRecord(r, record); err != nil {
		return nil, err
	}
	*stored = record
	return object{"RecordId": record.ID}, nil
}

func (c *Cloud) deleteZoneRecord(r *request) (object, error) {
	record, err := c.namedRecord(r)
	if err != nil {
		return nil, err
	}
	c.zoneRecords.remove(recordKey(record.ID))
	return object{"RecordId": record.ID}, nil
}
