package sim

import (
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"
)

type policy struct {
	Statement []statement
}

type statement struct {
	Effect                      string
	Action, NotAction, Resource oneOrMany
	Condition                   map[string]json.RawMessage
}

type oneOrMany []string

func (o *oneOrMany) UnmarshalJSON(data []byte) error {
	var one string
	if json.Unmarshal(data, &one) == nil {
		*o = oneOrMany{one}
		return nil
	}
	return json.Unmarshal(data, (*[]string)(o))
}

func (o oneOrMany) match(permission string) bool {
	return slices.ContainsFunc(o, func(pattern string) bool {
		matched, err := path.Match(strings.ToLower(pattern), strings.ToLower(permission))
		return err == nil && matched
	})
}

func (s statement) covers(permission string) bool {
	return s.Action.match(permission) || len(s.NotAction) > 0 && !s.NotAction.match(permission)
}

func (p *policy) allows(permission string) bool {
	has := func(effect string) bool {
		return slices.ContainsFunc(p.Statement, func(s statement) bool { return s.Effect == effect && s.covers(permission) })
	}
	return has("Allow") && !has("Deny")
}

// SetPolicy holds every caller to a RAM policy document; nil allows everything again. STS is not subject to it.
// Resources and conditions are not simulated, so a statement that narrows a simulated action by them is an error.
func (c *Cloud) SetPolicy(document []byte) error {
	var parsed *policy
	if document != nil {
		parsed = &policy{}
		if err := json.Unmarshal(document, parsed); err != nil {
			return fmt.Errorf("parse the RAM policy: %w", err)
		}
		for i, s := range parsed.Statement {
			if err := c.checkStatement(s); err != nil {
				return fmt.Errorf("statement %d of the RAM policy: %w", i+1, err)
			}
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.policy = parsed
	return nil
}

// Deny replaces the policy by one that allows everything except these permissions, such as "ecs:DescribeInstances"
// or "nlb:*". With none, it allows everything.
func (c *Cloud) Deny(permissions ...string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.policy = &policy{Statement: []statement{{Effect: "Allow", Action: oneOrMany{"*"}}, {Effect: "Deny", Action: slices.Clone(permissions)}}}
}

func (c *Cloud) checkStatement(s statement) error {
	if s.Effect != "Allow" && s.Effect != "Deny" {
		return fmt.Errorf("the effect %q is neither Allow nor Deny", s.Effect)
	}
	if slices.Contains(s.Resource, "*") && len(s.Condition) == 0 {
		return nil
	}
	for _, p := range c.products {
		for name := range p.actions {
			if permission := p.ramPrefix + ":" + name; p.name != ProductSTS && s.covers(permission) {
				return fmt.Errorf(`%s needs the resource "*" and no condition`, permission)
			}
		}
	}
	return nil
}

func (c *Cloud) authorize(r *request) error {
	permission := r.product.ramPrefix + ":" + r.action.name
	if c.policy == nil || r.product.name == ProductSTS || c.policy.allows(permission) {
		return nil
	}
	if permission == "ecs:DescribeInstances" && !r.flag("DryRun") {
		r.denied = true
		return nil
	}
	return forbid(r.product.deniedCode, "User not authorized to operate on the specified resource: %s.", permission)
}
