package admin

import (
	"context"
	"net/http"
)

// Policy is one as a person types it.
type Policy struct {
	Name, Pattern, ApplyTo string
	Priority               int64
	Definition             Fields
	Operator               bool
}

func policiesOf(operator bool) string {
	if operator {
		return "operator-policies"
	}
	return "policies"
}

// ListPolicies prints the policies, or the operator policies.
func (c *Console) ListPolicies(ctx context.Context, operator bool) error {
	type policy struct {
		VHost, Name, Pattern string
		ApplyTo              string `json:"apply-to"`
		Priority             int64
		Definition           object
	}
	header := row{"VHOST", "NAME", "PATTERN", "APPLIES TO", "PRIORITY", "DEFINITION"}
	return list(c, c.whole(ctx, c.inScope(http.MethodGet, policiesOf(operator))), header, func(p policy) row {
		return row{p.VHost, p.Name, p.Pattern, p.ApplyTo, p.Priority, spell(p.Definition)}
	})
}

// SetPolicy creates a policy, or replaces all of one.
func (c *Console) SetPolicy(ctx context.Context, p Policy) error {
	body := object{"pattern": p.Pattern, "apply-to": p.ApplyTo, "priority": p.Priority, "definition": p.Definition.object()}
	return c.change(ctx, route(http.MethodPut, policiesOf(p.Operator), c.VHost, p.Name).with(body), "Set policy '%s'.", p.Name)
}

// DeletePolicy removes a policy.
func (c *Console) DeletePolicy(ctx context.Context, name string, operator bool) error {
	return c.change(ctx, route(http.MethodDelete, policiesOf(operator), c.VHost, name), "Deleted policy '%s'.", name)
}
