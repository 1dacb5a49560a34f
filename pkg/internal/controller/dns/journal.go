package dns

import (
	"maps"
	"slices"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/pvtz"
)

// journal has our recent writes, oldest first, because reads may not show them yet.
type journal struct {
	lag    time.Duration
	writes []write
	// keepFrom is the start of the audit that is under way, or zero.
	keepFrom time.Time
}

type write struct {
	record  pvtz.Record
	deleted bool
	at      time.Time
}

func (j *journal) note(record pvtz.Record, deleted bool) {
	now := time.Now()
	needed := now
	if !j.keepFrom.IsZero() {
		needed = j.keepFrom
	}
	j.writes = append(j.unseenAt(needed), write{record, deleted, now})
}

// unseenAt returns the writes that a read which begins at a time may not show.
func (j *journal) unseenAt(began time.Time) []write {
	first, _ := slices.BinarySearchFunc(j.writes, began.Add(-j.lag), func(w write, at time.Time) int { return w.at.Compare(at) })
	return j.writes[first:]
}

// over lays the writes over the result of a read.
func (j *journal) over(records []pvtz.Record, began time.Time) []pvtz.Record {
	latest := map[int64]write{}
	for _, w := range j.unseenAt(began) {
		latest[w.record.ID] = w
	}
	records = slices.DeleteFunc(records, func(record pvtz.Record) bool { return !latest[record.ID].at.IsZero() })
	for _, id := range slices.Sorted(maps.Keys(latest)) {
		if !latest[id].deleted {
			records = append(records, latest[id].record)
		}
	}
	return records
}

// doubts has, for each stem, the names that may have other records than the book says.
// Each comes with the time from which a read is sure to show them.
type doubts map[string]map[string]time.Time

func (d doubts) add(stem, name string, until time.Time) {
	if d[stem] == nil {
		d[stem] = map[string]time.Time{}
	}
	if until.After(d[stem][name]) {
		d[stem][name] = until
	}
}

// end takes a read of one name.
func (d doubts) end(stem, name string, began time.Time) {
	if !began.Before(d[stem][name]) {
		delete(d[stem], name)
	}
	if len(d[stem]) == 0 {
		delete(d, stem)
	}
}

// endAll takes a read of the whole zone.
func (d doubts) endAll(began time.Time) {
	for stem, names := range d {
		for name := range names {
			d.end(stem, name, began)
		}
	}
}
