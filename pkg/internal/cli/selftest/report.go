package selftest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/nlb"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/vpc"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/version"
)

// report is the form of the file.
type report struct {
	Version string `json:"version"`
	*Result
	Exchanges []reportedExchange `json:"exchanges"`
}

type reportedExchange struct {
	// AtSeconds counts from the first exchange.
	AtSeconds float64           `json:"atSeconds"`
	Seconds   float64           `json:"seconds"`
	Action    openapi.Action    `json:"action"`
	Endpoint  string            `json:"endpoint"`
	Params    map[string]string `json:"params"`
	Status    int               `json:"status,omitempty"`
	Reply     json.RawMessage   `json:"reply,omitempty"`
	Error     string            `json:"error,omitempty"`
}

// notOurs takes the place of what a reply says of the user's own resources.
const notOurs = `"[not of this run]"`

// Report is the result with the run's exchanges, as JSON that is fit to be published.
func (t *Test) Report(result *Result) ([]byte, error) {
	exchanges := t.Recorder.all()
	slices.SortStableFunc(exchanges, func(a, b exchange) int { return a.sent.Compare(b.sent) })
	whole := report{Version: version.Get().String(), Result: result, Exchanges: make([]reportedExchange, len(exchanges))}
	for i, x := range exchanges {
		whole.Exchanges[i] = reportedExchange{AtSeconds: seconds(x.sent.Sub(exchanges[0].sent)), Seconds: seconds(x.took), Action: x.action,
			Endpoint: x.host, Params: x.params, Status: x.status, Reply: t.publishable(x), Error: x.failure}
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", " ")
	if err := encoder.Encode(whole); err != nil {
		return nil, fmt.Errorf("encode the report: %w", err)
	}
	return scrub(text.Bytes()), nil
}

// publishable returns a reply without what it says of other resources than the run's.
func (t *Test) publishable(x exchange) json.RawMessage {
	code := x.field("Code")
	switch {
	case x.status == 0:
		return nil
	case x.fields == nil:
		return encode(fmt.Sprintf("[%d bytes that are no JSON object]", len(x.body)))
	case strings.Contains(code, "Signature"): // The message quotes the whole request, in an encoding of its own.
		return encode(map[string]string{"Code": code, "RequestId": x.field("RequestId"), "Message": redacted})
	case !x.succeeded() || !x.action.IsRead():
	case x.action.Product() == vpc.Name:
		return json.RawMessage(notOurs)
	// These name no Service, but are asked only about the run's own, or about nobody's.
	case x.action != nlb.ListJobs && !strings.Contains(x.action.Name(), "Health") && x.action.Name() != "DescribeZones":
		return t.ownItems(encode(x.fields))
	}
	return encode(x.fields)
}

// ownItems keeps, of the objects in a reply's outermost lists, those that have the run's id in a name, a description or a tag.
func (t *Test) ownItems(value json.RawMessage) json.RawMessage {
	var items []json.RawMessage
	var fields map[string]json.RawMessage
	switch {
	case value[0] == '[' && json.Unmarshal(value, &items) == nil:
		for i, item := range items {
			if item[0] == '{' && !bytes.Contains(item, []byte(t.RunID)) {
				items[i] = json.RawMessage(notOurs)
			}
		}
		return encode(items)
	case value[0] == '{' && json.Unmarshal(value, &fields) == nil:
		for name := range fields {
			fields[name] = t.ownItems(fields[name])
		}
		return encode(fields)
	}
	return value
}

func encode(value any) json.RawMessage {
	text, _ := json.Marshal(value) // Strings, and what was decoded before, always encode.
	return text
}
