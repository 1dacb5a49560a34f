package sim

import (
	"fmt"
	"os"
	"time"
)

// Answers say how the cloud behaves where the vendor's sources are silent or disagree.
// docs/open-questions.md has the questions. The zero value is the usual profile.
type Answers struct {
	// LongNames takes group names and backend descriptions beyond their documented length, as real CLBs are seen to.
	LongNames bool
	// ProxyHeaderOnProbes puts the PROXY header on the health probes of a listener that puts it on traffic.
	ProxyHeaderOnProbes bool
	// FailClosed makes an NLB refuse connections while no backend is healthy. A CLB always does.
	FailClosed bool
	// DrainHoldsJob makes the job that removes servers from a draining NLB group last for the drain timeout.
	DrainHoldsJob bool
	// HealthListLimit, if set, is the most servers that GetListenerHealthStatus names. It then returns a token.
	HealthListLimit int
	// UnlistedJobs leaves every second job out of ListAsynJobs. GetJobStatus still knows it.
	UnlistedJobs bool
	// UnknownJobFailsList makes ListAsynJobs refuse a call that names a job which does not exist.
	UnknownJobFailsList bool
	// OmitsEmptyLists leaves a list without items out of the reply.
	OmitsEmptyLists bool
	// HollowEvery, if set, answers one in so many reads with status 200 and without its result.
	// The same read is never hollow twice running.
	HollowEvery int
	// ReadLag is how long reads go on showing what was there before a caller's write.
	ReadLag time.Duration
	// ZeroWeightStopsRoundRobin keeps new connections from a backend of weight 0 under the scheduler rr too.
	ZeroWeightStopsRoundRobin bool
	// ParallelCLBWrites lets a CLB serve several writes at once.
	ParallelCLBWrites bool
	// FrozenRedirects refuses to set the attributes of an HTTP listener that redirects.
	FrozenRedirects bool
	// AnyTagMatches makes several tags in a filter mean OR, wherever the vendor does not say AND.
	AnyTagMatches bool
	// HiddenTrunkMembers leaves the members of a trunk out of an interface lookup that does not ask for their type.
	HiddenTrunkMembers bool
	// Records are the answers about PrivateZone.
	Records RecordAnswers
}

// RecordAnswers say how PrivateZone treats records.
type RecordAnswers struct {
	// RespeltValues lists a name in lower case with a dot at its end, and an IPv6 address in full and in upper case.
	RespeltValues bool
	// NewestFirst lists the newest record first, so that each new one shifts every page.
	NewestFirst bool
	// MissingBlamesZone answers Zone.NotExists for a record that does not exist, in place of InvalidParameter.
	MissingBlamesZone bool
	// StoresTwice takes a record that equals another, in place of refusing it as a conflict.
	StoresTwice bool
	// SingleCNAME refuses a second CNAME at a name.
	SingleCNAME bool
	// FixedTypes refuses an update that changes the type of a record.
	FixedTypes bool
}

// Answers returns those that the cloud now gives.
func (c *Cloud) Answers() Answers {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.options.Answers
}

// Harsh takes the worse answer to every question.
func Harsh() Answers {
	return Answers{
		ProxyHeaderOnProbes: true,
		FailClosed:          true,
		DrainHoldsJob:       true,
		HealthListLimit:     2,
		UnlistedJobs:        true,
		UnknownJobFailsList: true,
		OmitsEmptyLists:     true,
		HollowEvery:         7,
		ReadLag:             30 * time.Second,
		FrozenRedirects:     true,
		AnyTagMatches:       true,
		HiddenTrunkMembers:  true,
		Records: RecordAnswers{
			RespeltValues: true, NewestFirst: true, MissingBlamesZone: true, StoresTwice: true, SingleCNAME: true, FixedTypes: true,
		},
	}
}

// Profile returns the answers of a profile: "usual" or "harsh". No name means the usual one.
func Profile(name string) (Answers, error) {
	switch name {
	case "", "usual":
		return Answers{}, nil
	case "harsh":
		return Harsh(), nil
	}
	return Answers{}, fmt.Errorf("the simulator has the profiles usual and harsh, not %q", name)
}

// ProfileOfTest returns the answers of the profile that SIM_PROFILE names.
func ProfileOfTest(t TB) Answers {
	t.Helper()
	answers, err := Profile(os.Getenv("SIM_PROFILE"))
	if err != nil {
		t.Fatalf("SIM_PROFILE: %v", err)
	}
	return answers
}
