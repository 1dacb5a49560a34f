package dnsnames

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/pvtz"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/standin"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
)

// Plan is what one stem needs.
type Plan struct {
	Stem string
	// Owner is the one that the stem leads to. It is nil if there is none.
	Owner *v1.Service
	// Claimed says that the stem is not the owner's own, but one of its annotation.
	Claimed  bool
	Changes  []Change
	Findings []Finding
	// Leftovers have no owner, and stay because they may be another cluster's or an unseen owner's.
	Leftovers []pvtz.Record
	// AwaitsAddress says that the stem stays as it is until the owner's balancer has one.
	AwaitsAddress bool
}

// Finding is a problem with the owner who should hear of it.
type Finding struct {
	Owner *v1.Service
	problem.Problem
}

func (p *Plan) tell(owner *v1.Service, reason problem.Reason, format string, args ...any) {
	field := ""
	if stemOfOwner(owner) != p.Stem {
		field = string(annotation.PrivateDNSNames)
	}
	p.Findings = append(p.Findings, Finding{owner, problem.New(problem.Fails, reason, field, format, args...)})
}

func isService(owner *v1.Service) bool { return !standin.Is(owner) }

func describe(owner *v1.Service) string {
	if isService(owner) {
		return "the Service " + cache.MetaObjectToName(owner).String()
	}
	return "the Gateway " + standin.GatewayOf(owner).String()
}

func (b *Book) subject(owner *v1.Service) subject {
	return subject{Service: owner, slices: b.slicesOf(owner), zone: b.zone}
}

// Plan needs the zone to have been read. It remembers whom it gives a claimed name, so that no later claim displaces that one.
func (b *Book) Plan(stem string) Plan {
	p := Plan{Stem: stem, Owner: b.owners[stem]}
	for _, mistake := range b.claims.mistakes[stem] {
		p.Findings = append(p.Findings, Finding{p.Owner, mistake})
	}
	if p.Owner == nil {
		p.Owner = b.chooseHolder(stem)
		p.Claimed = p.Owner != nil
	}
	b.tellRivals(&p)
	switch {
	case p.Owner == nil, isPaused(p.Owner) && b.changesHands(&p):
		b.planRemoval(&p)
	case !isPaused(p.Owner) && (p.Claimed || isService(p.Owner)):
		b.planEntries(&p)
	}
	return p
}

// changesHands reports whether a claimed name still has the records of one who has left it.
// Those go even if the new holder's cannot come, as their address may be given to anyone.
func (b *Book) changesHands(p *Plan) bool { return p.Claimed && b.vacated[p.Stem] != 0 }

// isPaused takes a value that cannot be read for a pause, as the balancers do.
func isPaused(owner *v1.Service) bool {
	pause := annotation.Word(owner.Annotations, string(annotation.Paused))
	return pause != "" && !annotation.IsOff(pause)
}

// tellRivals tells the claimants who do not get the name.
func (b *Book) tellRivals(p *Plan) {
	name := FullName(p.Stem, b.zone)
	for _, claimant := range b.claims.claimants[p.Stem] {
		rival := b.owners[claimant]
		switch {
		case rival == p.Owner:
		case p.Owner == nil:
			p.tell(rival, problem.PrivateNameTaken,
				"%s has records that may be in use by another; choose another name, or delete them from the zone", name)
		case p.Claimed:
			p.tell(rival, problem.PrivateNameTaken, "%s has an older claim to %s; choose another name", describe(p.Owner), name)
		default:
			p.tell(rival, problem.PrivateNameTaken, "%s is the name of %s; choose another name", name, describe(p.Owner))
		}
	}
}

// planRemoval takes the official controller's records only from a Service that was seen in this cluster.
func (b *Book) planRemoval(p *Plan) {
	sweeps := !b.mayHaveUnseenOwner(p.Stem)
	for _, record := range slices.SortedStableFunc(slices.Values(b.records[p.Stem]), srvFirst) {
		switch {
		case b.isOurs(record) && sweeps, isOfficial(record) && b.vacated[p.Stem] == serviceLeft:
			p.Changes = append(p.Changes, Change{Verb: Delete, Old: record})
		case b.isMarked(record):
			p.Leftovers = append(p.Leftovers, record)
		}
	}
}

func (b *Book) planEntries(p *Plan) {
	owner := b.subject(p.Owner)
	var ours, foreign []pvtz.Record
	inherits := !p.Claimed || b.vacated[p.Stem] == serviceLeft
	for _, record := range b.records[p.Stem] {
		if b.isOurs(record) || isOfficial(record) && inherits {
			ours = append(ours, record)
		} else {
			foreign = append(foreign, record)
		}
	}
	if owner.awaitsAddress() && b.vacated[p.Stem] == 0 {
		p.AwaitsAddress = true
		return
	}
	ttl := cmp.Or(b.Settings.PrivateZone.TTL, pvtz.DefaultTTL)
	w := wish{stem: p.Stem, zone: b.zone, ttl: ttl, remark: b.remark, ours: ours, claimed: p.Claimed}
	if p.Claimed {
		w.entries = owner.entriesAt(p.Stem)
	} else {
		w.entries = owner.ownEntries()
	}
	if b.keepsOfficialForms(p.Owner) && !p.Claimed {
		w.keepOfficialForms(owner)
	}
	loops := w.dropLoop()
	if loops {
		p.tell(p.Owner, problem.InvalidPrivateName, "%s would be an alias of itself; it must differ from the host name that it leads to",
			FullName(p.Stem, b.zone))
	}
	obstacles := w.yieldTo(foreign)
	for _, record := range obstacles {
		p.tell(p.Owner, problem.PrivateNameTaken, "%s has a record of someone else's (%s %s, with the remark %q); %s",
			FullName(record.Name, b.zone), record.Type, record.Value, record.Remark, "delete that from the zone, or use another name")
	}
	if b.changesHands(p) && (loops || len(obstacles) > 0) {
		b.planRemoval(p)
		return
	}
	p.Changes = w.changes()
}

func (b *Book) keepsOfficialForms(service *v1.Service) bool {
	switch annotation.Word(service.Annotations, string(annotation.Adoption)) {
	case "complete":
		return false
	case "conservative":
		return true
	}
	return !b.CompleteAdoption
}
