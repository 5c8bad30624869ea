package api

import (
	"cmp"

	"github.com/cairnmq/cairnmq/internal/broker"
)

type policySettings struct {
	Pattern    string  `json:"pattern" required:"true"`
	ApplyTo    string  `json:"apply-to"`
	Priority   integer `json:"priority"`
	Definition table   `json:"definition" required:"true"`
}

func (policySettings) isPolicy() {}

type policy struct {
	VHost string `json:"vhost,omitempty"`
	Name  string `json:"name"`
	policySettings
}

func (p policy) label() label { return label{p.VHost, p.Name} }

func (p policy) record(kind broker.Kind) broker.Policy {
	return broker.Policy{
		VHost: p.VHost, Name: p.Name, Operator: kind == broker.KindOperatorPolicy,
		Pattern: p.Pattern, ApplyTo: cmp.Or(p.ApplyTo, "all"), Priority: int64(p.Priority), Definition: p.Definition.Table,
	}
}

func definePolicies(all []broker.Policy, kind broker.Kind) (policies []policy) {
	for _, p := range all {
		if p.Operator == (kind == broker.KindOperatorPolicy) {
			policies = append(policies, policy{p.VHost, p.Name, policySettings{p.Pattern, p.ApplyTo, integer(p.Priority), table{p.Definition}}})
		}
	}
	return orEmpty(policies)
}

func policies(kind broker.Kind) func(*call) []policy {
	return func(c *call) []policy {
		sees := c.sees(member)
		return keep(definePolicies(c.broker.Accounts().Policies, kind), func(p policy) bool { return sees(p.VHost) && c.pathAllows("name", p.Name) })
	}
}

func putPolicy(kind broker.Kind) func(*call, policySettings) (stored, error) {
	return func(c *call, settings policySettings) (stored, error) {
		record := policy{c.vhost, c.path("name"), settings}.record(kind)
		isNew, err := c.store(broker.Definitions{Policies: []broker.Policy{record}})
		if err == nil {
			c.warn(record.RetryWarnings()...)
		}
		return isNew, err
	}
}
