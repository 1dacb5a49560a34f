package selftest

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
)

// listInterfaces is called directly, as the ECS client would hide the cloud's own answer. So are some actions of the drivers.
const listInterfaces openapi.Action = "ecs:DescribeNetworkInterfaces"

// finding is a verdict with its evidence.
type finding struct {
	verdict Verdict
	message string
}

func found(verdict Verdict, format string, args ...any) (finding, error) {
	return finding{verdict, fmt.Sprintf(format, args...)}, nil
}

// question is something on which the vendor's sources are silent, or disagree.
type question struct {
	id, text string
	// kind is the lane that has the finding. ask gets it there, unless a check does so in passing. An error leaves the question open.
	kind alibaba.Kind
	ask  func(*lane, context.Context) (finding, error)
	// anyTime is set if asking needs no balancer.
	anyTime bool
	// judge finds the answer in the run's exchanges instead.
	judge func([]exchange) finding
}

func readLagID(kind alibaba.Kind) string { return serviceName(kind) + "-read-lag" }

// questions lists them in the order of asking.
func questions() []question {
	const clb, nlb = alibaba.CLB, alibaba.NLB
	needsTraffic := func([]exchange) finding { return finding{NotAnswerable, "only traffic can show that"} }
	return []question{
		{id: "clb-long-names", text: "Does a CLB take a group name over 80 characters?", kind: clb, ask: (*lane).askLongName},
		{id: "clb-long-descriptions", text: "Does a CLB take a backend description over 80?", kind: clb, ask: (*lane).askLongDescription},
		{id: "nlb-long-names", text: "Does an NLB take a group name over 128 characters?", kind: nlb, ask: (*lane).askLongName},
		{id: "drain-holds-job", text: "Does an NLB's removal job last the drain timeout with no connection open?",
			kind: nlb, ask: (*lane).askDrain},
		{id: "health-list-cut", text: "Is an NLB's health list cut short?", kind: nlb, ask: (*lane).askHealthList},
		{id: "unlisted-jobs", text: "Can ListAsynJobs leave a job out?", kind: nlb, ask: (*lane).askUnlistedJobs},
		{id: "unknown-job-fails-list", text: "Does one unknown id fail ListAsynJobs?", kind: nlb, ask: (*lane).askUnknownJob},
		{id: "clb-omits-empty-lists", text: "Is an empty list of CLBs left out?", kind: clb, ask: (*lane).askEmptyList, anyTime: true},
		{id: "nlb-omits-empty-lists", text: "Is an empty list of NLBs left out?", kind: nlb, ask: (*lane).askEmptyList, anyTime: true},
		{id: "hollow-replies", text: "Can a reply with status 200 lack its result?", judge: judgeHollowReplies},
		{id: readLagID(clb), text: "Do a CLB's reads lag behind writes?", kind: clb},
		{id: readLagID(nlb), text: "Do an NLB's reads lag behind writes?", kind: nlb},
		{id: "parallel-clb-writes", text: "Does a CLB take several writes at once?", kind: clb, ask: (*lane).askParallelWrites},
		{id: "frozen-redirects", text: "Does a redirecting listener refuse changes?", kind: clb, ask: (*lane).askRedirect},
		{id: "clb-any-tag-matches", text: "Is one of two tags enough to list a CLB?", kind: clb, ask: (*lane).askTagFilter},
		{id: "nlb-any-tag-matches", text: "Is one of two tags enough to list an NLB?", kind: nlb, ask: (*lane).askTagFilter},
		{id: "hidden-trunk-members", text: "Does a plain lookup miss a trunk's members?", kind: clb, ask: (*lane).askTrunk, anyTime: true},
		{id: "proxy-header-on-probes", text: "Do health probes carry the PROXY header?", judge: needsTraffic},
		{id: "fail-closed", text: "Does an NLB refuse all while no backend is healthy?", judge: needsTraffic},
		{id: "zero-weight-stops-rr", text: "Does weight 0 stop new connections under rr?", judge: needsTraffic},
	}
}

func (l *lane) askQuestions(ctx context.Context) {
	for _, q := range questions() {
		if _, known := l.findings[q.id]; known || q.kind != l.kind {
			continue
		}
		answer, err := attempt(ctx, func(ctx context.Context) (finding, error) {
			switch {
			case l.observed == nil && !q.anyTime:
				return finding{}, errNoBalancer
			case q.ask == nil:
				return finding{}, errors.New("it is timed by the drift check, which did not get that far")
			}
			return q.ask(l, ctx)
		})
		if err != nil {
			answer = finding{Unsettled, err.Error()}
		}
		l.findings[q.id] = answer
	}
}

func answers(lanes []*lane, exchanges []exchange) []Answer {
	var all []Answer
	for _, q := range questions() {
		var f finding
		for _, l := range lanes {
			f = cmp.Or(f, l.findings[q.id])
		}
		if q.judge != nil {
			f = q.judge(exchanges)
		}
		all = append(all, Answer{ID: q.id, Question: q.text, Answer: f.verdict, Message: f.message})
	}
	return all
}

// looks is how often a read is made before it is believed that something is not in its answer, as a reply can be hollow.
const looks = 3

// read makes a call that changes nothing.
func read[T any](ctx context.Context, api *openapi.Client, action openapi.Action, params openapi.Params) (reply T, err error) {
	err = api.RPC(ctx, openapi.Call{Action: action}, params, &reply)
	return reply, err
}

// refusal is the code with which the cloud has turned down what a call asks for. It is empty for any other outcome.
func refusal(err error) string {
	answer, answered := errors.AsType[*openapi.Error](err)
	unrelated := hopeless(err) || openapi.IsRetryable(err) || openapi.IsQuota(err) || openapi.OutcomeUnknown(err)
	if !answered || unrelated {
		return ""
	}
	return answer.Code
}

// takes makes a write that the cloud may refuse. A refusal counts only if a plain form of the same write goes through.
func takes(unusual, plain func() error) (taken bool, code string, err error) {
	err = unusual()
	if refusal(err) == "" {
		return err == nil, "", err
	}
	if err := plain(); err != nil {
		return false, "", fmt.Errorf("the plain form of the call fails too: %w", err)
	}
	// The refusal may have had a passing cause.
	err = unusual()
	if refusal(err) == "" {
		return err == nil, "", err
	}
	return false, refusal(err), nil
}
